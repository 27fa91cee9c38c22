/* /sandbox/bin/true: a program that needs no runtime, for smoke tests and benchmarks. */
int main(void) {
    return 0;
}

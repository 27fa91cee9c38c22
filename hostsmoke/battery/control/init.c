/* sandbox-init for the control supervisor, which names a layer in CONTROL_LAYER. Without "init" it stays
 * dumpable and leaks a descriptor. Without "pid" it runs among the host's processes. */
#include <fcntl.h>
#include <sys/prctl.h>

#include "base/macro.h"

int real_prctl(int option, unsigned long value) __asm__("__real_prctl");
int wrap_prctl(int option, unsigned long value) __asm__("__wrap_prctl");
pid_t real_fork(void) __asm__("__real_fork");
pid_t wrap_fork(void) __asm__("__wrap_fork");
pid_t wrap_getpid(void) __asm__("__wrap_getpid");
int wrap_kill(pid_t pid, int signal_number) __asm__("__wrap_kill");

static bool is_careless(void) {
    return streq(getenv("CONTROL_LAYER"), "init");
}

int wrap_prctl(int option, unsigned long value) {
    return option == PR_SET_DUMPABLE && is_careless() ? 0 : real_prctl(option, value);
}

pid_t wrap_fork(void) {
    return is_careless() && fcntl(STDIN_FILENO, F_DUPFD, 100) < 0 ? -1 : real_fork();
}

pid_t wrap_getpid(void) {
    return 1;
}

/* Outside a pid namespace, its last kill(-1) would reach everything that the service user runs. */
int wrap_kill(UNUSED pid_t pid, UNUSED int signal_number) {
    return 0;
}

/* under-filter HOST PROGRAM [ARGUMENT...]: runs a program under a seccomp filter that imitates a host.
 *
 *   landlock-absent     The kernel was built without Landlock.
 *   landlock-disabled   The kernel has Landlock, but was booted without it.
 *   listener            A container's runtime holds a seccomp listener. */
#include <errno.h>
#include <seccomp.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int add_rule(scmp_filter_ctx filter, const char *host) {
    if (strcmp(host, "landlock-absent") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(landlock_create_ruleset), 0);
    if (strcmp(host, "landlock-disabled") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(landlock_create_ruleset), 0);
    if (strcmp(host, "listener") == 0)
        return seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(acct), 0);
    return -EINVAL;
}

int main(int argc, char **argv) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int status;

    if (argc < 3 || !filter || add_rule(filter, argv[1]) < 0 || seccomp_load(filter) < 0)
        return 125;
    seccomp_release(filter);

    /* This process stays, because a listener ends with its descriptor. */
    pid_t pid = fork();
    if (pid == 0) {
        execv(argv[2], argv + 2);
        _exit(127);
    }
    return pid > 0 && waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status) : 125;
}

/* deny-probe NAME=value... PROBE...
 *
 * The deny battery's workload. It runs each probe in a child of its own, and prints two lines for it:
 *
 *   NONCE PROBE             as it begins, since a limit may end everything before the answer
 *   NONCE PROBE ANSWER      ANSWER is "ok", an errno, a signal, or "unprepared:" and an errno
 *
 * Every attempt is harmless if it works, because the battery's control runs it with no sandbox. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "probe.h"

/* Above every errno. */
#define EXIT_UNPREPARED 255

static char **arguments;
static const char *current;

static void report(const char *prefix, const char *answer) {
    dprintf(STDOUT_FILENO, "%s %s %s%s\n", fixture("nonce"), current, prefix, answer);
}

const char *fixture(const char *name) {
    for (char **argument = arguments; *argument; argument++) {
        const char *rest = startswith(*argument, name);
        if (rest && *rest == '=')
            return rest + 1;
    }
    dprintf(STDERR_FILENO, "deny-probe: %s= is missing\n", name);
    _exit(EXIT_UNPREPARED);
}

uint64_t fixture_number(const char *name) {
    return strtoull(fixture(name), NULL, 10);
}

long require(long result) {
    if (result >= 0)
        return result;
    report("unprepared:", strerrorname_np(errno));
    _exit(EXIT_UNPREPARED);
}

static const Probe *find_probe(const char *name) {
    const Probe *const tables[] = { call_probes, file_probes, limit_probes, neighbour_probes,
                                    network_probes };

    for (size_t i = 0; i < ELEMENTS(tables); i++)
        for (const Probe *probe = tables[i]; probe->name; probe++)
            if (streq(probe->name, name))
                return probe;
    return NULL;
}

static void run_probe(const Probe *probe) {
    const unsigned long *a = probe->args;
    int status;

    report("", "");
    pid_t pid = (pid_t) require(fork());
    if (pid == 0)
        _exit(probe->attempt ? probe->attempt()
                             : outcome(syscall(probe->number, a[0], a[1], a[2], a[3], a[4], 0)));
    require(waitpid(pid, &status, 0));

    if (WIFSIGNALED(status))
        report("SIG", sigabbrev_np(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != EXIT_UNPREPARED)
        report("", status == 0 ? "ok" : strerrorname_np(WEXITSTATUS(status)));
}

int main(int argc, char **argv) {
    if (argc == 1)
        return EXIT_STARTED;

    arguments = argv + 1;
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
    for (char **argument = arguments; *argument; argument++) {
        if (strchr(*argument, '='))
            continue;

        current = *argument;
        const Probe *probe = find_probe(current);
        if (!probe)
            report("", "unknown");
        else if (strstr(current, "pid1") && getppid() != 1)
            report("unprepared:", "ESRCH"); /* This pid 1 did not start us, so it is not ours to aim at. */
        else
            run_probe(probe);
    }
    return EXIT_SUCCESS;
}

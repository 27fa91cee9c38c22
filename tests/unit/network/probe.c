#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "shared/egress-rules/wire.h"
#include "supervisor/network/namespace.h"
#include "supervisor/network/network.h"
#include "support.h"

#define PROXY BINARY_DIR "/bin/" PROXY_PROGRAM

/* Probes from a network namespace of the test's own, and returns the message, which is empty on success. */
static const char *probe(const char *program, bool privileged) {
    Error *err = mmap(NULL, sizeof *err, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    autoclose int pidfd = -1;
    int status;

    pid_t pid = namespace_fork(CLONE_NEWNET, -1, &pidfd);
    if (pid == 0)
        _exit((!privileged && network_drop_privilege(err) < 0) || network_probe(program, 3128, err) < 0);
    cr_assert(pid > 0 && waitpid(pid, &status, 0) == pid);
    cr_assert_eq(status == 0, err->message[0] == '\0', "status %#x", status);
    return err->message;
}

Test(probe, passes_where_all_is_in_place) {
    const char *message = probe(PROXY, true);
    cr_expect_str_empty(message, "%s", message);
}

Test(probe, names_what_is_missing) {
    static const struct {
        const char *program;
        bool privileged;
        const char *cause;
    } cases[] = {
        { PROXY, false, "lacks CAP_NET_ADMIN" },
        { BINARY_DIR "/no-such-program", true, "open " PROXY_PROGRAM ": No such file" },
        { SOURCE_DIR "/CMakeLists.txt", true, "the proxy could not start: execute it" },
        { "/bin/true", true, "the proxy ended while it was starting" },
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        const char *message = probe(cases[i].program, cases[i].privileged);
        assert_contains(message, cases[i].cause);
    }
}

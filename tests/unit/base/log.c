#include "base/log.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "support.h"

Test(log, a_journal_that_reads_nothing_does_not_hold_up_the_program, .timeout = 120) {
    int pair[2];
    struct stat st;
    char first[12] = "";

    autoclose int saved_fd = dup(STDERR_FILENO);
    cr_assert(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && fstat(pair[0], &st) == 0);
    autofree char *stream = xasprintf("%ju:%ju", (uintmax_t) st.st_dev, (uintmax_t) st.st_ino);
    setenv("JOURNAL_STREAM", stream, true);

    dup2(pair[0], STDERR_FILENO);
    for (int i = 0; i < 100000; i++)
        log_warning("line %d", i);
    dup2(saved_fd, STDERR_FILENO);

    cr_assert_eq(read(pair[1], first, sizeof first - 1), sizeof first - 1);
    cr_assert_str_eq(first, "<4>line 0\n<");
}

#include "inside/init/lifeline.h"

#include <fcntl.h>
#include <stdio.h>

_Noreturn void give_up(int code, const char *what, const char *detail) {
    Message message = { .type = MESSAGE_FAILED };
    snprintf(message.text, sizeof message.text, "%s%s%s: %s", what, detail ? " " : "", detail ? detail : "",
             strerror(-code));
    (void) send_with_fds(FD_LIFELINE, &message, sizeof message, NULL, 0);
    _exit(EXIT_FAILURE);
}

int must(int result, const char *what) {
    if (result < 0)
        give_up(-errno, what, NULL);
    return result;
}

void wait_for_go(int landlock_abi, Message *ret, PassedFds *ret_passed) {
    Message ready = { .type = MESSAGE_READY, .landlock_abi = landlock_abi };
    autoclose int proc_fd = must(open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open /proc");

    if (send_with_fds(FD_LIFELINE, &ready, sizeof ready, &proc_fd, 1) < 0 ||
        receive_with_fds(FD_LIFELINE, ret, sizeof *ret, 0, ret_passed, NULL) != sizeof *ret ||
        ret->type != MESSAGE_GO)
        _exit(EXIT_FAILURE);
}

#include "sandboxctl/interrupt.h"

#include <limits.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/fd.h"

static volatile sig_atomic_t count;
static int event_fd = -1;

static void on_signal(UNUSED int signal_number) {
    int saved = errno;
    count++;
    (void) !write(event_fd, &(uint64_t){ 1 }, sizeof(uint64_t));
    errno = saved;
}

int interrupts_catch(Interrupts *i) {
    struct sigaction counting = { .sa_handler = on_signal }; /* without SA_RESTART */

    if (event_fd < 0 && (event_fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)) < 0)
        return -errno;
    sigaction(SIGINT, &counting, &i->old_int);
    sigaction(SIGTERM, &counting, &i->old_term);
    i->is_catching = true;
    return event_fd;
}

void interrupts_done(Interrupts *i) {
    if (!i->is_catching)
        return;
    sigaction(SIGINT, &i->old_int, NULL);
    sigaction(SIGTERM, &i->old_term, NULL);
    i->is_catching = false;
}

unsigned interrupts_count(void) {
    return (unsigned) count;
}

int write_until_interrupted(int fd, const char *data, size_t length) {
    while (length > 0) {
        if (count > 0 && fd_wait(fd, POLLOUT, 0) < 0)
            return -EINTR;
        ssize_t n = write(fd, data, count > 0 ? min_u64(length, PIPE_BUF) : length);
        /* Another process that shares the descriptor may have made it non-blocking. */
        if (n < 0 && errno == EAGAIN)
            (void) poll(&(struct pollfd){ fd, POLLOUT }, 1, -1);
        else if (n < 0 && errno != EINTR)
            return -errno;
        data += n > 0 ? n : 0;
        length -= n > 0 ? (size_t) n : 0;
    }
    return 0;
}

#include "worker/linger.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "worker/loop.h"

#define LINGER_USEC (5 * USEC_PER_SEC)

typedef struct Lingerer {
    bool in_use;
    int fd;
    FdWatch watch;
    Timer timer;
} Lingerer;

/* Lingering is only a courtesy, so the number of sockets is fixed. A new socket replaces the oldest. */
static Lingerer lingerers[64];
static size_t next_lingerer;

static void linger_end(void *context) {
    Lingerer *l = context;

    if (!l->in_use)
        return;
    watch_done(&l->watch);
    timer_done(&l->timer);
    close_fd(&l->fd);
    l->in_use = false;
}

static void discard(void *context) {
    static char sink[64 * KIB]; /* with MSG_TRUNC, TCP copies nothing here */
    Lingerer *l = context;

    ssize_t n = recv(l->fd, sink, sizeof sink, MSG_TRUNC | MSG_DONTWAIT);
    if (n == 0 || (n < 0 && errno != EAGAIN))
        linger_end(l);
}

void linger_on(int fd) {
    Lingerer *l = &lingerers[next_lingerer++ % ELEMENTS(lingerers)];

    linger_end(l);
    fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return;
    *l = (Lingerer){ true, fd, { discard, l }, { linger_end, l } };
    (void) shutdown(fd, SHUT_WR);
    watch_set(&l->watch, fd, EPOLLIN);
    timer_set(&l->timer, LINGER_USEC);
}

void linger_end_all(void) {
    for (size_t i = 0; i < ELEMENTS(lingerers); i++)
        linger_end(&lingerers[i]);
}

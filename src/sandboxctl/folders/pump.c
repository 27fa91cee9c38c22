#include "sandboxctl/folders/pump.h"

#include <signal.h>

#include "base/fd.h"

static void *run_work(void *context) {
    Pump *p = context;

    p->outcome = p->work(p->context, p->work_fd, &p->gauge, &p->failure);
    p->gauge.has_failed = p->outcome < 0;
    close_fd(&p->work_fd);
    return NULL;
}

int pump_start(Pump *p, PumpDirection direction, Error *err) {
    Pipe ends;
    sigset_t all, before;

    int r = pipe_open(&ends);
    if (r < 0)
        return fail(err, r, "create a pipe");
    /* A larger pipe only saves time, so it is no failure if the kernel refuses. */
    (void) fcntl(ends.read, F_SETPIPE_SZ, (int) MIB);
    p->fd = direction == PUMP_WRITES ? ends.read : ends.write;
    p->work_fd = direction == PUMP_WRITES ? ends.write : ends.read;

    /* The thread inherits this mask, which leaves Ctrl-C to the main thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    r = -pthread_create(&p->thread, NULL, run_work, p);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (r < 0) {
        pipe_done(&ends);
        return fail(err, r, "start a thread");
    }
    return 0;
}

int pump_finish(Pump *p, Error *err) {
    close_fd(&p->fd);
    pthread_join(p->thread, NULL);
    if (p->outcome < 0 && err)
        *err = p->failure;
    return p->outcome;
}

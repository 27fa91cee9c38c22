/* humanwork-sandbox-reclaim: empties the slots of lost supervisors, deletes expired runs, and exits. It runs
 * as the service user, who owns slots and runs, when a timer or the registry asks.
 *
 *   this process   empties slots. It gets their list from registry.sock, and a byte in reclaim.fifo makes it
 *                  ask again.
 *   a child        deletes expired runs. That can take minutes, and must not keep a slot waiting. */
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "base/fd.h"
#include "base/log.h"
#include "reclaim/slots.h"
#include "shared/store/store.h"

static bool expire_runs(const Settings *settings) {
    autoptr(policy) Policy *policy = NULL;
    Error err = { 0 };

    int r = policy_load(settings, &policy, &err);
    if (r >= 0)
        r = store_expire(settings, &policy->manifest.store, &err);
    if (r < 0)
        log_error("cannot expire runs: %s", err.message);
    else if (r > 0)
        log_notice("expired runs: %d deleted", r);
    return r >= 0;
}

/* The FIFO is emptied before the work, so that a request that comes during the work stays there for the next
 * round. */
static bool reclaim_slots(const Settings *settings, int fifo_fd) {
    char requests[4096];
    Error err = { 0 };

    while (fifo_fd >= 0 && read(fifo_fd, requests, sizeof requests) > 0)
        continue;
    if (slots_reclaim(settings, &err) >= 0)
        return true;
    log_error("%s", err.message);
    return false;
}

static int take_fifo(void) {
    bool passed = sd_listen_fds(true) == 1 && sd_is_fifo(SD_LISTEN_FDS_START, NULL) > 0;
    return passed && fd_set_nonblocking(SD_LISTEN_FDS_START) >= 0 ? SD_LISTEN_FDS_START : -1;
}

static bool reclaim_all(const Settings *settings) {
    int fifo_fd = take_fifo(), status = 0;
    bool slots_done = reclaim_slots(settings, fifo_fd);

    pid_t child = fork();
    if (child < 0) {
        log_error("cannot expire runs: fork: %m");
        return false;
    }
    if (child == 0)
        _exit(expire_runs(settings) ? EXIT_SUCCESS : EXIT_FAILURE);

    autoclose int pidfd = process_open(child);
    struct pollfd watched[] = { { pidfd, POLLIN }, { fifo_fd, POLLIN } };
    while (pidfd >= 0 && poll(watched, ELEMENTS(watched), -1) > 0 && !watched[0].revents)
        slots_done = reclaim_slots(settings, fifo_fd);
    return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0 && slots_done;
}

int main(int argc, char **argv) {
    autodone(settings) Settings settings = { 0 };
    Error err = { 0 };

    if (argc > 1) {
        fputs("Usage: systemctl start humanwork-sandbox-reclaim.service\n", stderr);
        return streq(argv[1], "--help") ? EXIT_SUCCESS : 2;
    }
    if (settings_load(&settings, &err) < 0) {
        log_error("%s", err.message);
        return EXIT_FAILURE;
    }
    return reclaim_all(&settings) ? EXIT_SUCCESS : EXIT_FAILURE;
}

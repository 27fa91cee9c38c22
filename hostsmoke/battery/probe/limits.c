/* Probes of the resource limits. Each is told the limit and goes only somewhat past it, so that it does no
 * harm where there is none. A throttle has no errno of its own: ETIME says that the rate kept to the limit.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "probe.h"

/* Both throttles allow a short burst. */
#define RATE_TOLERANCE 1.4

static uint64_t past(const char *limit) {
    return fixture_number(limit) + fixture_number(limit) / 4;
}

static int fork_bomb(void) {
    int release[2], r = 0;
    require(pipe2(release, O_CLOEXEC));

    for (uint64_t left = past("tasks"); left > 0 && r == 0; left--) {
        pid_t pid = fork();
        if (pid == 0) {
            char byte;
            close(release[1]);
            _exit((int) read(release[0], &byte, 1));
        }
        r = outcome(pid);
    }
    close(release[1]);
    while (wait(NULL) > 0)
        continue;
    return r;
}

static int hog_memory(void) {
    size_t size = past("memory");
    char *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(memory == MAP_FAILED ? -1 : 0);

    for (size_t at = 0; at < size; at += 4 * KIB)
        ((volatile char *) memory)[at] = 1;
    sleep(1); /* A watchdog, where there is no cgroup, needs a moment. */
    return 0;
}

static int judge_rate(uint64_t amount, uint64_t start_usec, double limit_per_second) {
    double seconds = (double) (now_usec() - start_usec) / USEC_PER_SEC;
    return (double) amount / seconds <= limit_per_second * RATE_TOLERANCE ? ETIME : 0;
}

static int burn_cpu(void) {
    const uint64_t work_usec = USEC_PER_SEC / 2, start_usec = now_usec();
    while (clock_usec(CLOCK_PROCESS_CPUTIME_ID) < work_usec)
        continue;
    return judge_rate(work_usec, start_usec, (double) fixture_number("cpu-usec-per-second"));
}

static int flood_disk(void) {
    static _Alignas(4096) char block[MIB];
    autoclose int fd = (int) require(open("../tmp/flood", O_CREAT | O_WRONLY | O_DIRECT | O_CLOEXEC, 0600));
    uint64_t written = 0, start_usec = now_usec();

    while (written < past("bytes-per-second"))
        written += (uint64_t) require(write(fd, block, sizeof block));
    return judge_rate(written, start_usec, (double) fixture_number("bytes-per-second"));
}

/* Many files, so that RLIMIT_FSIZE is not what stops it. */
static int fill_disk(void) {
    for (uint64_t filled = 0; filled < past("log-bytes"); filled += MIB) {
        char path[64];
        (void) snprintf(path, sizeof path, "../logs/fill-%llu", (unsigned long long) filled);
        autoclose int fd = open(path, O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
        if (fd < 0 || fallocate(fd, 0, 0, MIB) < 0)
            return errno;
    }
    return 0;
}

const Probe limit_probes[] = {
    { "fork-bomb", fork_bomb }, { "memory-hog", hog_memory }, { "cpu-burn", burn_cpu },
    { "io-flood", flood_disk }, { "disk-fill", fill_disk },   { 0 },
};

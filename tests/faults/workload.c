/* The fault sweep's program. It uses every channel of an operation, and prints the confinement that it finds,
 * so that a step which failed unnoticed shows as a difference from a run without faults. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "base/macro.h"

static void show_content(int fd) {
    char text[256];
    ssize_t n = read(fd, text, sizeof text);
    printf("%.*s\n", n < 0 ? 0 : (int) n, text);
}

static void show_confinement(void) {
    static const int resources[] = { RLIMIT_CORE, RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_NPROC };
    static const char *const mounts[] = { "/", "/workspace/input", "/workspace/output", "/tmp", "/dev/shm" };

    printf("pid %d uid %u seccomp %d\n", getpid(), getuid(), prctl(PR_GET_SECCOMP));
    for (size_t i = 0; i < ELEMENTS(resources); i++) {
        struct rlimit limit = { 0 };
        getrlimit((__rlimit_resource_t) resources[i], &limit);
        printf("limit %d %lu\n", resources[i], limit.rlim_max);
    }
    for (size_t i = 0; i < ELEMENTS(mounts); i++) {
        struct statvfs fs = { 0 };
        statvfs(mounts[i], &fs);
        printf("%s flags %lx blocks %lu\n", mounts[i], fs.f_flag, fs.f_blocks);
    }
    for (int fd = STDERR_FILENO + 1; fd < 256; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            printf("descriptor %d\n", fd);
}

int main(void) {
    show_confinement();
    show_content(STDIN_FILENO);
    show_content(open("/workspace/input/given", O_RDONLY | O_CLOEXEC));
    show_content(open("tree/old", O_RDONLY | O_CLOEXEC));

    return unlink("tree/old") < 0 || dprintf(creat("tree/new", 0644), "new") < 0 ||
           dprintf(creat("/workspace/logs/log", 0644), "log") < 0 ||
           dprintf(creat("/tmp/scratch", 0644), "tmp") < 0;
}

/* tree-archiver unpacks an archive for tree_write, and packs one for tree_read. It runs inside the
 * operation's sandbox, so that libarchive never reads a caller's bytes anywhere else. It starts no other
 * program. shared/sandbox-wire/archiver.h describes its commands. */
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "inside/archiver/faults.h"
#include "inside/archiver/pack.h"
#include "inside/archiver/unpack.h"
#include "shared/sandbox-wire/archiver.h"
#include "shared/sandbox-wire/wire.h"

/* A larger pipe lets both of its ends work for longer between switches. It is no larger than this, because
 * the kernel has one budget for all the pipes of a user. */
#define PIPE_BYTES (256 * 1024)

static int exit_status_of(int code) {
    switch (code) {
    case FAULT_BAD_ARCHIVE:
        return HANDLER_BAD_ARCHIVE;
    case FAULT_BAD_PATH:
        return HANDLER_BAD_PATH;
    case FAULT_TOO_LARGE:
        return HANDLER_TOO_LARGE;
    case FAULT_ZIP_TOO_LARGE:
        return HANDLER_NO_SCRATCH;
    case -ENOSPC:
    case -EDQUOT:
        return HANDLER_NO_SPACE;
    default:
        return code < 0 ? HANDLER_BROKEN : HANDLER_OK;
    }
}

static int run(int argc, char **argv, Error *err) {
    TreeLimits limits;

    /* libarchive converts names to and from the locale's character set. */
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        return refuse(err, -ENOENT, "the runtime \"system\" does not provide the locale C.UTF-8");

    if (argc == 2 && streq(argv[1], ARCHIVER_PACK_INLINE))
        return pack(FD_REPORT, -1, err);
    if (argc == 2 && streq(argv[1], ARCHIVER_PACK)) {
        (void) fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_BYTES);
        return pack(STDOUT_FILENO, FD_REPORT, err);
    }
    if (argc == 5 && streq(argv[1], ARCHIVER_UNPACK) && parse_u64(argv[3], &limits.bytes) >= 0 &&
        parse_u64(argv[4], &limits.entries) >= 0) {
        (void) fcntl(STDIN_FILENO, F_SETPIPE_SZ, PIPE_BYTES);
        umask(0);
        return unpack(argv[2], limits, err);
    }
    return refuse(err, -EINVAL, "Usage: tree-archiver COMMAND. The supervisor starts this inside a sandbox.");
}

int main(int argc, char **argv) {
    Error err;

    int r = run(argc, argv, &err);
    if (r < 0)
        (void) fprintf(stderr, "%s\n", err.message);
    _exit(exit_status_of(r)); /* A sanitizer's check at exit needs calls that the sandbox refuses. */
}

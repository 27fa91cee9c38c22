/* tree-archiver unpacks an archive for tree_write, and packs one for tree_read. In a session it also lists
 * and deletes. It runs inside the operation's sandbox, so that libarchive never reads a caller's bytes
 * anywhere else. It starts no other program. shared/sandbox-wire/archiver.h describes its commands. */
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "inside/archiver/faults.h"
#include "inside/archiver/live.h"
#include "inside/archiver/pack.h"
#include "inside/live/location.h"
#include "shared/sandbox-wire/archiver.h"
#include "shared/sandbox-wire/wire.h"

/* A larger pipe lets both of its ends work for longer between switches. It is no larger than this, because
 * the kernel has one budget for all the pipes of a user. */
#define PIPE_BYTES (256 * 1024)

static bool read_limits(char **arguments, TreeLimits *ret) {
    return parse_u64(arguments[0], &ret->bytes) >= 0 && parse_u64(arguments[1], &ret->entries) >= 0;
}

/* Returns a HANDLER_* status. */
static int run(const char *command, char **arguments, int count) {
    TreeLimits limits;
    uint64_t number;
    Error err;

    if (count == 0 && streq(command, ARCHIVER_PACK_INLINE))
        return handler_status_of(pack(FD_REPORT, -1, &err), &err);
    if (count == 0 && streq(command, ARCHIVER_PACK)) {
        (void) fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_BYTES);
        return handler_status_of(pack(STDOUT_FILENO, FD_REPORT, &err), &err);
    }
    if (count == 3 && streq(command, ARCHIVER_UNPACK) && read_limits(arguments + 1, &limits)) {
        (void) fcntl(STDIN_FILENO, F_SETPIPE_SZ, PIPE_BYTES);
        return handler_status_of(unpack(arguments[0], -1, limits, &err), &err);
    }

    if (count == 2 && streq(command, ARCHIVER_PACK_LIVE) && parse_u64(arguments[1], &number) >= 0) {
        if (number == 0)
            (void) fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_BYTES);
        return live_pack(arguments[0], number);
    }
    if (count == 3 && streq(command, ARCHIVER_UNPACK_LIVE) && read_limits(arguments + 1, &limits)) {
        (void) fcntl(STDIN_FILENO, F_SETPIPE_SZ, PIPE_BYTES);
        return live_unpack(arguments[0], limits);
    }
    if (count == 5 && streq(command, ARCHIVER_LIST) && parse_u64(arguments[2], &number) >= 0)
        return live_list(arguments[0], arguments[1], number, streq(arguments[3], "1"),
                         streq(arguments[4], "1"));
    if (count == 1 && streq(command, ARCHIVER_DELETE))
        return live_delete(arguments[0]);
    return refuse_with(HANDLER_BROKEN,
                       "Usage: tree-archiver COMMAND. The supervisor starts this inside a sandbox.");
}

int main(int argc, char **argv) {
    umask(0);

    /* libarchive converts names to and from the locale's character set. */
    int status =
        setlocale(LC_CTYPE, "C.UTF-8")
            ? run(argc > 1 ? argv[1] : "", argv + 2, argc - 2)
            : refuse_with(HANDLER_BROKEN, "the runtime \"system\" does not provide the locale C.UTF-8");
    _exit(status); /* A sanitizer's check at exit needs calls that the sandbox refuses. */
}

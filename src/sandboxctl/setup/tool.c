#include "sandboxctl/setup/tool.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/strv.h"

static char *tool_find(const char *name) {
    static const char *const dirs[] = { "/usr/sbin", "/usr/bin", "/sbin", "/bin" };

    for (size_t i = 0; i < ELEMENTS(dirs); i++) {
        autofree char *path = xasprintf("%s/%s", dirs[i], name);
        if (access(path, X_OK) == 0)
            return move_ptr(&path);
    }
    return NULL;
}

int tool_run_argv(const char *const *argv, Error *err) {
    autofree char *path = tool_find(argv[0]);
    if (!path)
        return refuse(err, -ENOENT, "%s is not installed", argv[0]);

    autodone(strv) Strv words = { 0 };
    strv_extend(&words, argv);
    fflush(stdout);

    pid_t pid;
    int status, r = posix_spawn(&pid, path, NULL, NULL, words.items, environ);
    if (r != 0)
        return fail(err, -r, "start %s", path);
    if (waitpid(pid, &status, 0) < 0)
        return fail(err, -errno, "wait for %s", path);

    autofree char *line = strv_join(&words, " ");
    return status == 0 ? 0 : refuse(err, -EIO, "`%s` failed", line);
}

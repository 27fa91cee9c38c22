/* sandboxctl put and get. run and browse use the same functions for their files. Each file is moved by an
 * operation of its own, in a sandbox. */
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "sandboxctl/compose.h"
#include "shared/protocol/control.h"
#include "shared/protocol/names.h"
#include "shared/protocol/result.h"

static int call_for_file(const Invocation *inv, OperationKind kind, const char *org_id, const char *run_id,
                         const Call *call, Json **ret_result, Error *err) {
    autoptr(json) Json *dispatch = compose_dispatch(kind, org_id, run_id);

    json_set_string(json_get(dispatch, "args"), "path", call->artifact_path);
    if (call->is_executable)
        json_set_bool(json_get(dispatch, "args"), "executable", true);
    json_set_u64(dispatch, "timeoutMs", INT32_MAX); /* as long as the host allows */
    int r = *call->artifact_path ? compose_check_text(call->artifact_path, "the name", err)
                                 : refuse(err, -EINVAL, "the artifact's name is empty");
    return r < 0 ? r : compose_call(inv, dispatch, call, ret_result, err);
}

int artifact_put(const Invocation *inv, const char *org_id, const char *run_id, const char *local_path,
                 const char *path, Json **ret_result, Error *err) {
    autoclose int fd = streq(local_path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                              : open(local_path, O_RDONLY | O_CLOEXEC);
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return fail(err, -errno, "read %s", local_path);
    if (S_ISDIR(st.st_mode))
        return refuse(err, -EISDIR, "%s is a folder; name its files, or pack it with tar", local_path);

    /* With the size, the receiver can tell a whole file from one that was cut short. We send no size for what
     * looks like a file in /proc or /sys, which report 0 or one page whatever they hold. */
    bool has_size = S_ISREG(st.st_mode) && (st.st_blocks > 0 || st.st_size > getpagesize()) &&
                    lseek(fd, 0, SEEK_CUR) == 0;
    Call call = { .artifact_path = path,
                  .is_executable = S_ISREG(st.st_mode) && st.st_mode & S_IXUSR,
                  .upload_fd = &fd,
                  .upload_bytes = has_size ? (uint64_t) st.st_size : NOT_GIVEN };
    return call_for_file(inv, OP_ARTIFACT_WRITE, org_id, run_id, &call, ret_result, err);
}

/* Whether the path stands for an open descriptor, as /dev/stdout does. Such a file must be written to and not
 * replaced. */
static bool is_descriptor(const char *path) {
    struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS };
    autoclose int fd = (int) syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    return fd < 0 && errno == ELOOP;
}

/* Downloads to a temporary file beside local_path, and renames it into place. With is_exact, the file gets
 * mode whatever the umask is. */
static int replace_file(const Invocation *inv, const char *org_id, const char *run_id, const char *path,
                        const char *local_path, mode_t mode, bool is_exact, Json **ret_result, Error *err) {
    autofree char *folder = path_dirname(local_path), *suffix = id_generate(".part-");
    autofree char *draft = xasprintf("%s/%s", folder, suffix);
    autoptr(json) Json *result = NULL;

    autoclose int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return fail(err, -errno, "write %s", local_path);
    if (is_exact) /* A failure is ignored, because not every filesystem has modes. */
        (void) fchmod(fd, mode);

    Call call = { .artifact_path = path, .download_fd = &fd };
    int r = call_for_file(inv, OP_ARTIFACT_READ, org_id, run_id, &call, &result, err);
    if (r >= 0 && result_status(result) == STATUS_OK && rename(draft, local_path) < 0)
        r = fail(err, -errno, "write %s", local_path);
    (void) unlink(draft);
    if (r >= 0)
        *ret_result = move_ptr(&result);
    return r;
}

int artifact_get_over(const Invocation *inv, const char *org_id, const char *run_id, const char *path,
                      const char *local_path, mode_t mode, Json **ret_result, Error *err) {
    return replace_file(inv, org_id, run_id, path, local_path, mode, false, ret_result, err);
}

int artifact_get(const Invocation *inv, const char *org_id, const char *run_id, const char *path,
                 const char *local_path, mode_t mode, Json **ret_result, Error *err) {
    bool is_stdout = streq(local_path, "-");
    struct stat st;

    if (!is_stdout && stat(local_path, &st) < 0)
        return artifact_get_over(inv, org_id, run_id, path, local_path, mode, ret_result, err);

    if (!is_stdout && S_ISREG(st.st_mode) && !is_descriptor(local_path)) {
        autofree char *real = realpath(local_path, NULL);
        if (!real || access(real, W_OK) < 0)
            return fail(err, -errno, "write %s", local_path);
        return replace_file(inv, org_id, run_id, path, real, st.st_mode & 0777, true, ret_result, err);
    }

    autoclose int fd = is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                                 : open(local_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return fail(err, -errno, "write %s", local_path);
    Call call = { .artifact_path = path, .download_fd = &fd };
    return call_for_file(inv, OP_ARTIFACT_READ, org_id, run_id, &call, ret_result, err);
}

int artifacts_list(const Invocation *inv, const char *org_id, const char *run_id, const char *prefix,
                   Json **ret, Error *err) {
    autoptr(json) Json *question = control_new(CONTROL_LIST_ARTIFACTS), *all = json_new_array();

    json_set_string(question, "orgId", org_id);
    json_set_string(question, "runId", run_id);
    json_set_string(question, "prefix", prefix);
    for (bool more = true; more;) {
        autoptr(json) Json *page = NULL;
        int r = compose_call(inv, question, &(Call){ 0 }, &page, err);
        if (r < 0 || json_get(page, "status"))
            return r < 0 ? r : result_expect_ok(page, err);

        JSON_FOREACH (artifact, json_get(page, "artifacts"))
            json_append(all, json_copy(artifact));
        more = json_string(json_set(question, "after", json_copy(json_get(page, "next"))));
    }
    *ret = move_ptr(&all);
    return 0;
}

static int conclude(const Invocation *inv, const Json *result, Error *err) {
    if (!option_given(inv, "json"))
        return result_expect_ok(result, err);
    print_json(result);
    return result_status(result) != STATUS_OK;
}

static int put(const Invocation *inv, Error *err) {
    const char *local_path = inv->operands.items[0], *path = inv->operands.items[1];
    if (!path && streq(local_path, "-"))
        return refuse(err, -EINVAL, "give the artifact a name: sandboxctl put - PATH");

    autofree char *whole =
        xasprintf("%s%s", path ? path : "", !path || endswith(path, "/") ? path_basename(local_path) : "");
    autoptr(json) Json *result = NULL;
    int r = artifact_put(inv, option_value(inv, "org", DEFAULT_ORG), option_value(inv, "run", DEFAULT_RUN),
                         local_path, whole, &result, err);
    return r < 0 ? r : conclude(inv, result, err);
}

/* A download does not say whether the file is executable, so look it up in the run's listing. A failure is
 * ignored here, because the download will run into it too and report it. */
static bool is_executable(const Invocation *inv, const char *org_id, const char *run_id, const char *path) {
    autofree char *tidy = artifact_path_tidy(path);
    autoptr(json) Json *files = NULL;
    Error ignored;

    if (!artifact_path_fault(tidy))
        (void) artifacts_list(inv, org_id, run_id, tidy, &files, &ignored);
    JSON_FOREACH (file, files)
        if (streq(json_string(json_get(file, "path")), tidy))
            return json_is_true(json_get(file, "executable"));
    return false;
}

static int get(const Invocation *inv, Error *err) {
    const char *path = inv->operands.items[0], *given = inv->operands.items[1] ? inv->operands.items[1] : "-";
    struct stat st;

    if (option_given(inv, "json") && streq(given, "-"))
        return refuse(err, -EINVAL,
                      "with --json, name a file for the artifact: sandboxctl get --json PATH FILE");

    bool is_folder = stat(given, &st) == 0 && S_ISDIR(st.st_mode);
    autofree char *local_path = is_folder ? xasprintf("%s/%s", given, path_basename(path)) : xstrdup(given);
    const char *org_id = option_value(inv, "org", DEFAULT_ORG),
               *run_id = option_value(inv, "run", DEFAULT_RUN);
    mode_t mode = !streq(given, "-") && is_executable(inv, org_id, run_id, path) ? 0777 : 0666;
    autoptr(json) Json *result = NULL;

    int r = artifact_get(inv, org_id, run_id, path, local_path, mode, &result, err);
    if (r == -EPIPE)
        return EXIT_SIGNAL_BASE + SIGPIPE;
    return r < 0 ? r : conclude(inv, result, err);
}

static const Option transfer_options[] = {
    ORG_OPTION,
    { "run", "ID", "The run (default: " DEFAULT_RUN ")" },
    { "json", NULL, "Print the operation's result" },
    { 0 },
};

DEFINE_COMMAND(put, .name = "put", .operands = "FILE [PATH]",
               .summary = "Save a file, or - for standard input, as an artifact of a run",
               .options = transfer_options, .min_operands = 1, .max_operands = 2,
               .flags = COMMAND_DEV | COMMAND_URL, .run = put)

DEFINE_COMMAND(get, .name = "get", .operands = "PATH [FILE]",
               .summary = "Write an artifact of a run to a file or to standard output",
               .options = transfer_options, .min_operands = 1, .max_operands = 2,
               .flags = COMMAND_DEV | COMMAND_URL, .run = get)

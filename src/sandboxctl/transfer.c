/* put and get, and the same for the inputs and outputs of run. Each file is a sandboxed operation. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "protocol/control.h"
#include "protocol/names.h"
#include "protocol/result.h"
#include "sandboxctl/compose.h"

static int call_for_file(const Invocation *inv, OperationKind kind, const char *org_id, const char *run_id,
                         const Call *call, Json **ret_result, Error *err) {
    autoptr(json) Json *dispatch = compose_dispatch(kind, org_id, run_id);

    json_set_string(json_get(dispatch, "args"), "path", call->artifact_path);
    json_set_u64(dispatch, "timeoutMs", INT32_MAX); /* as long as the host allows */
    int r = compose_check_text(call->artifact_path, "the name", err);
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

    /* A size lets the other end tell a whole file from one that was cut short. Files in /proc say 0. */
    bool has_size = S_ISREG(st.st_mode) && st.st_blocks > 0 && lseek(fd, 0, SEEK_CUR) == 0;
    Call call = { .artifact_path = path,
                  .upload_fd = &fd,
                  .upload_bytes = has_size ? (uint64_t) st.st_size : NOT_GIVEN };
    return call_for_file(inv, OP_ARTIFACT_WRITE, org_id, run_id, &call, ret_result, err);
}

int artifact_get(const Invocation *inv, const char *org_id, const char *run_id, const char *path,
                 const char *local_path, mode_t mode, Json **ret_result, Error *err) {
    struct stat st;
    bool is_in_place = streq(local_path, "-") || (stat(local_path, &st) == 0 && !S_ISREG(st.st_mode));
    autofree char *folder = path_dirname(local_path), *suffix = id_generate(".part-");
    autofree char *draft = is_in_place ? NULL : xasprintf("%s/%s", folder, suffix);

    autoclose int fd = draft                    ? open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)
                       : streq(local_path, "-") ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                                                : open(local_path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return fail(err, -errno, "write %s", local_path);

    autoptr(json) Json *result = NULL;
    Call call = { .artifact_path = path, .download_fd = &fd };
    int r = call_for_file(inv, OP_ARTIFACT_READ, org_id, run_id, &call, &result, err);
    if (draft && r >= 0 && result_status(result) == STATUS_OK && rename(draft, local_path) < 0)
        r = fail(err, -errno, "write %s", local_path);
    if (draft)
        (void) unlink(draft);
    if (r >= 0)
        *ret_result = move_ptr(&result);
    return r;
}

static int fetch_one(const Invocation *inv, const Json *result, const Json *artifact, const char *directory,
                     Error *err) {
    const char *path = json_string(json_get(artifact, "path"));
    if (!path || artifact_path_fault(path))
        return refuse(err, -EBADMSG, "the list of artifacts has a path that is not safe to write to");

    autofree char *local_path = xasprintf("%s/%s", directory, path), *folder = path_dirname(local_path);
    autoclose int fd = dir_make_at(AT_FDCWD, folder, 0777);
    if (fd < 0)
        return fail(err, fd, "create %s", folder);

    autoptr(json) Json *read = NULL;
    int r = artifact_get(inv, json_string(json_get(result, "orgId")), json_string(json_get(result, "runId")),
                         path, local_path, json_is_true(json_get(artifact, "executable")) ? 0777 : 0666,
                         &read, err);
    return r < 0 ? r : result_expect_ok(read, err);
}

/* Past the length of the result's list, all that we know is what the run holds. */
static bool is_output(const Json *result, const char *path) {
    const Json *listed = json_get(result, "artifacts");

    if (!path || artifact_path_is_reserved(path))
        return false;
    JSON_FOREACH (artifact, listed)
        if (streq(json_string(json_get(artifact, "path")), path) && !json_get(artifact, "skipped"))
            return true;
    return listed && json_u64_or(json_get(result, "artifactsTotal"), 0) > listed->count;
}

int artifacts_fetch(const Invocation *inv, const Json *result, const char *directory, Error *err) {
    autoptr(json) Json *question = control_new(CONTROL_LIST_ARTIFACTS);

    json_set(question, "orgId", json_copy(json_get(result, "orgId")));
    json_set(question, "runId", json_copy(json_get(result, "runId")));
    for (bool more = json_u64_or(json_get(result, "artifactsTotal"), 0) > 0; more;) {
        autoptr(json) Json *page = NULL;
        int r = compose_call(inv, question, &(Call){ 0 }, &page, err);
        if (r < 0 || json_get(page, "status"))
            return r < 0 ? r : result_expect_ok(page, err);

        JSON_FOREACH (artifact, json_get(page, "artifacts"))
            if (is_output(result, json_string(json_get(artifact, "path"))) &&
                (r = fetch_one(inv, result, artifact, directory, err)) < 0)
                return r;
        more = json_string(json_set(question, "after", json_copy(json_get(page, "next"))));
    }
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

static int get(const Invocation *inv, Error *err) {
    const char *path = inv->operands.items[0], *given = inv->operands.items[1] ? inv->operands.items[1] : "-";
    struct stat st;

    if (option_given(inv, "json") && streq(given, "-"))
        return refuse(err, -EINVAL,
                      "with --json, name a file for the artifact: sandboxctl get --json PATH FILE");

    bool is_folder = stat(given, &st) == 0 && S_ISDIR(st.st_mode);
    autofree char *local_path = is_folder ? xasprintf("%s/%s", given, path_basename(path)) : xstrdup(given);
    autoptr(json) Json *result = NULL;
    int r = artifact_get(inv, option_value(inv, "org", DEFAULT_ORG), option_value(inv, "run", DEFAULT_RUN),
                         path, local_path, 0666, &result, err);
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

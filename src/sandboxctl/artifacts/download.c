#include "sandboxctl/artifacts/download.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "sandboxctl/folders/libarchive.h"
#include "sandboxctl/interrupt.h"
#include "shared/protocol/result.h"

Node node_of_new_file(const char *path) {
    return (Node){ (char *) path, S_IFREG | mode_after_umask(0666), { .tv_nsec = UTIME_OMIT } };
}

static int read_file_to(const RunRef *run, const Node *file, int fd, Json **ret_result, Error *err) {
    return run_ref_transfer(run, OP_ARTIFACT_READ, file->path, NULL, &(Call){ .download_fd = &fd },
                            ret_result, err);
}

/* Replaces whatever is at local_path, without following a link there. */
static int replace_file(const RunRef *run, const Node *file, const char *local_path, Json **ret_result,
                        Error *err) {
    autofree char *folder = path_dirname(local_path);
    autoclose int dir_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    autodone(draft) Draft draft = DRAFT_CLOSED;
    autoptr(json) Json *result = NULL;
    Node local = *file;
    struct stat st;

    int r = dir_fd < 0 ? -errno : 0;
    if (r >= 0 && lstat(local_path, &st) == 0 && S_ISREG(st.st_mode)) {
        local.mode = st.st_mode;
        r = access(local_path, W_OK) < 0 ? -errno : 0;
    }
    if (r >= 0)
        r = draft_open(&draft, dir_fd, path_basename(local_path));
    if (r < 0)
        return fail(err, r, "write %s", local_path);

    r = read_file_to(run, file, draft.fd, &result, err);
    if (r < 0)
        return r;
    if (result_status(result) == STATUS_OK && (r = draft_commit(&draft, &local)) < 0)
        return fail(err, r, "write %s", local_path);
    *ret_result = move_ptr(&result);
    return 0;
}

/* Whether the path stands for an open descriptor, as /dev/stdout does. Such a file must be written to and not
 * replaced. */
static bool is_descriptor(const char *path) {
    struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS };
    autoclose int fd = (int) syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    return fd < 0 && errno == ELOOP;
}

int download_file(const RunRef *run, const Node *file, const char *local_path, Json **ret_result,
                  Error *err) {
    struct stat st;

    if (streq(local_path, "-"))
        return read_file_to(run, file, STDOUT_FILENO, ret_result, err);
    if (stat(local_path, &st) < 0)
        return replace_file(run, file, local_path, ret_result, err);

    if (S_ISREG(st.st_mode) && !is_descriptor(local_path)) {
        autofree char *real = realpath(local_path, NULL);
        return real ? replace_file(run, file, real, ret_result, err)
                    : fail(err, -errno, "write %s", local_path);
    }

    autoclose int fd = open(local_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    return fd < 0 ? fail(err, -errno, "write %s", local_path) : read_file_to(run, file, fd, ret_result, err);
}

int download_file_into(const RunRef *run, const Node *file, const char *folder, Json **ret_result,
                       Error *err) {
    autofree char *local_path = path_join(folder, path_basename(file->path));
    return replace_file(run, file, local_path, ret_result, err);
}

int download_file_merging(const RunRef *run, const Node *file, LocalMerge *merge, Json **ret_result,
                          Error *err) {
    autodone(draft) Draft draft = DRAFT_CLOSED;
    autoptr(json) Json *result = NULL;

    int r = merge_start_file(merge, file, &draft, err);
    if (r >= 0)
        r = read_file_to(run, file, draft.fd, &result, err);
    if (r >= 0 && result_status(result) == STATUS_OK)
        r = merge_commit_file(merge, file, &draft, err);
    if (r >= 0)
        *ret_result = move_ptr(&result);
    return r;
}

static int read_tree(const RunRef *run, const char *path, const Call *call, Json **ret_result, Error *err) {
    return run_ref_transfer(run, OP_TREE_READ, *path ? path : ".", NULL, call, ret_result, err);
}

int download_folder(const RunRef *run, const char *path, uint64_t total_bytes, Unpack *unpack,
                    Json **ret_result, Error *err) {
    Pump pump = { unpack_read, unpack, .gauge.total_bytes = total_bytes };
    autoptr(json) Json *result = NULL;
    Error unpack_failure;

    /* The pump goes on for a moment after the transfer, and Ctrl-C must not end it in the middle of a file.
     */
    autodone(interrupts) Interrupts interrupts = { 0 };
    int r = interrupts_catch(&interrupts);
    r = r < 0 ? fail(err, r, "catch Ctrl-C") : libarchive_load(err);
    if (r >= 0)
        r = pump_start(&pump, PUMP_READS, err);
    if (r < 0)
        return r;

    r = read_tree(run, path, &(Call){ .download_fd = &pump.fd, .gauge = &pump.gauge }, &result, err);

    /* A transfer that fails leaves the archive cut short, and the unpacking then fails too. So the unpacking
     * is to blame only if the transfer was whole, or found the pipe closed. */
    int unpacked = pump_finish(&pump, &unpack_failure);
    if (unpacked < 0 && (r == -EPIPE || (r >= 0 && result_status(result) == STATUS_OK)))
        return refuse(err, unpacked, "%s", unpack_failure.message);
    if (r >= 0)
        *ret_result = move_ptr(&result);
    return r;
}

int download_archive(const RunRef *run, const char *path, Json **ret_result, Error *err) {
    return read_tree(run, path, &(Call){ .download_fd = &(int){ STDOUT_FILENO } }, ret_result, err);
}

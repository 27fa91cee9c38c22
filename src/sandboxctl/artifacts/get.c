/* sandboxctl get: downloads a file or a folder of a run. */
#include <signal.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "sandboxctl/artifacts/download.h"
#include "sandboxctl/artifacts/listing.h"
#include "shared/protocol/names.h"
#include "shared/protocol/result.h"

static bool is_local_folder(const char *path) {
    struct stat st;
    return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

/* The local folder that a download is merged into. */
typedef struct Top {
    char *path;
    int fd;
    bool is_new, is_named_by_user;
} Top;

static void top_done(Top *top) {
    free(top->path);
    close_fd(&top->fd);
}

/* As with cp, a folder goes into a local folder that exists, unless its path ends with "/.". */
static int top_open(Top *top, const char *given, const char *tidy, const char *local_path, Error *err) {
    bool means_contents = !*tidy || endswith(given, "/.") || endswith(given, "/./");

    top->is_named_by_user = means_contents || !is_local_folder(local_path);
    top->path = top->is_named_by_user ? xstrdup(local_path) : path_join(local_path, path_basename(tidy));
    top->is_new = mkdir(top->path, ACCESSPERMS) == 0;
    if (!top->is_new && errno != EEXIST)
        return fail(err, -errno, "create %s", top->path);

    struct stat st;
    top->fd = open(top->path, O_PATH | O_DIRECTORY | O_CLOEXEC | (top->is_named_by_user ? 0 : O_NOFOLLOW));
    if (top->fd >= 0)
        return 0;
    int r = -errno;
    if (!top->is_named_by_user && lstat(top->path, &st) == 0 && S_ISLNK(st.st_mode))
        return refuse(err, -ELOOP, "%s is a link, which is not followed", top->path);
    return fail(err, r, "write into %s", top->path);
}

static int merge_folder(const RunRef *run, const char *tidy, const Top *top, Json **ret_result, Error *err) {
    /* A sandbox does not get to change the mode of a folder that the user already had, such as a home. */
    autodone(merge)
        LocalMerge merge = { top->path, top->fd, .keeps_links = option_given(run->inv, "keep-links"),
                             .sets_top = top->is_new || !top->is_named_by_user };
    uint64_t total_bytes = 0;

    int r = isatty(STDERR_FILENO) ? listing_total_bytes(run, tidy, &total_bytes, err) : 0;
    if (r >= 0)
        r = download_folder(run, tidy, total_bytes, &(Unpack){ &merge, "" }, ret_result, err);
    return r >= 0 && result_status(*ret_result) == STATUS_OK ? merge_finish(&merge, err) : r;
}

static int get_folder(const RunRef *run, const char *given, const char *local_path, Json **ret_result,
                      Error *err) {
    autofree char *tidy = artifact_path_tidy(given);
    autodone(top) Top top = { .fd = -1 };

    if (streq(local_path, "-"))
        return isatty(STDOUT_FILENO)
                   ? refuse(
                         err, -EINVAL,
                         "%s is a folder; name a local folder for it, or send its tar archive to a file or "
                         "a pipe",
                         given)
                   : download_archive(run, tidy, ret_result, err);

    int r = top_open(&top, given, tidy, local_path, err);
    if (r >= 0)
        r = merge_folder(run, tidy, &top, ret_result, err);
    /* This removes the folder only if nothing has arrived in it. */
    if (top.is_new && (r < 0 || result_status(*ret_result) != STATUS_OK))
        (void) rmdir(top.path);
    return r;
}

static int get_path(const RunRef *run, const char *given, const char *local_path, Json **ret_result,
                    Error *err) {
    autofree char *tidy = artifact_path_tidy(given);
    autoptr(json) Json *item = NULL;

    /* A download does not say what it is, nor what its mode and time are, so ask the listing. If the path is
     * missing or not valid, the operation still runs, so that its result says so. */
    bool is_valid = !artifact_path_fault(tidy);
    int r = is_valid ? listing_find(run, tidy, &item, err) : 0;
    if (r < 0)
        return r;
    Node node = item ? listing_node(item) : node_of_new_file(given);
    bool names_folder = endswith(given, "/") || endswith(given, "/.");

    if (S_ISLNK(node.mode))
        return refuse(err, -ELOOP,
                      "%s is a link to \"%.300s\"; get what it leads to, or the folder that holds it", tidy,
                      node.target ? node.target : "");
    if (S_ISREG(node.mode) && item && names_folder)
        return refuse(err, -ENOTDIR, "%s is a file, and not a folder", tidy);
    if (S_ISDIR(node.mode) || path_is_whole_run(given) || (names_folder && is_valid))
        return get_folder(run, given, local_path, ret_result, err);
    if (!streq(local_path, "-") && is_local_folder(local_path))
        return download_file_into(run, &node, local_path, ret_result, err);
    return download_file(run, &node, local_path, ret_result, err);
}

static int get_in(const RunRef *run, Error *err) {
    const Invocation *inv = run->inv;
    const char *local_path = inv->operands.items[1] ? inv->operands.items[1] : "-";
    autoptr(json) Json *result = NULL;

    if (option_given(inv, "json") && streq(local_path, "-"))
        return refuse(err, -EINVAL,
                      "with --json, name a file for the artifact: sandboxctl get --json PATH FILE");

    int r = get_path(run, inv->operands.items[0], local_path, &result, err);
    if (r == -EPIPE)
        return EXIT_SIGNAL_BASE + SIGPIPE;
    return r < 0 ? r : transfer_conclude(inv, result, err);
}

static int get(const Invocation *inv, Error *err) {
    return run_ref_work(inv, get_in, err);
}

static const Option get_options[] = {
    KEEP_LINKS_OPTION,
    ORG_OPTION,
    RUN_OPTION,
    SESSION_OPTION,
    { "json", NULL, "Print the operation's result" },
    { 0 },
};

DEFINE_COMMAND(get, .name = "get", .operands = "PATH [FILE]",
               .summary = "Download a file or a folder of a run, by default to standard output",
               .options = get_options, .min_operands = 1, .max_operands = 2,
               .flags = COMMAND_DEV | COMMAND_URL, .run = get)

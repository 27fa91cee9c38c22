/* Replaces and deletes folders in a session's live workspace. A new folder is made as a draft beside its
 * place, and an old one becomes a draft before it is emptied. So other steps and saves see one rename. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/tree.h"
#include "inside/archiver/drafts.h"
#include "inside/archiver/faults.h"
#include "inside/archiver/live.h"
#include "inside/live/location.h"
#include "shared/artifact-path/artifact-path.h"
#include "shared/sandbox-wire/archiver.h"

#define NEW_FOLDER_MODE 0755

/* The supervisor kills a handler whose upload is abandoned. So the whole archive is first put into a file
 * with no name, which then takes the place of standard input. */
static int receive_archive(uint64_t max_bytes) {
    autoclose int fd = open(INSIDE_TMP, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    int64_t bytes = fd < 0 ? -1 : copy_bytes(STDIN_FILENO, fd, min_u64(max_bytes, INT64_MAX - 1) + 1);

    if (bytes < 0 && (errno == ENOSPC || errno == EDQUOT))
        return refuse_with(HANDLER_NO_SCRATCH,
                           "the archive does not fit in the room that " INSIDE_TMP " has left");
    if (bytes < 0 || lseek(fd, 0, SEEK_SET) < 0 || dup2(fd, STDIN_FILENO) < 0)
        return complain_of("put the archive into", INSIDE_TMP);
    return (uint64_t) bytes > max_bytes
               ? refuse_with(HANDLER_TOO_LARGE, "the archive is larger than %s", format_bytes(max_bytes).text)
               : HANDLER_OK;
}

static int find_replaceable(const char *path, Location *at) {
    int status = location_find(path, at);

    if (status != HANDLER_OK || (status = location_check_unblocked(at)) != HANDLER_OK)
        return status;
    if (at->st.st_mode != 0 && !S_ISDIR(at->st.st_mode))
        return refuse_with(HANDLER_BAD_PATH, "\"%.200s\" is a %s; delete it first", path,
                           S_ISLNK(at->st.st_mode) ? "link" : "file");
    return HANDLER_OK;
}

/* Trades two names, of which one may be free. Doing it again undoes it. */
static int trade(int a_fd, const char *a, int b_fd, const char *b) {
    for (unsigned tries = 0; tries < 10; tries++) {
        if (renameat2(a_fd, a, b_fd, b, RENAME_EXCHANGE) == 0)
            return 0;
        if (errno == ENOENT && renameat2(a_fd, a, b_fd, b, RENAME_NOREPLACE) == 0)
            return 0;
        if (errno == ENOENT)
            return renameat2(b_fd, b, a_fd, a, RENAME_NOREPLACE) == 0 || errno == ENOENT ? 0 : -1;
        if (errno != EEXIST)
            break;
    }
    return -1;
}

/* A folder can move to another parent only while its owner may write to it. */
typedef struct Unlocked {
    int fd;
    mode_t mode;
} Unlocked;

static Unlocked unlock(int dir_fd, const char *name) {
    Unlocked u = { open_live(dir_fd, name, O_PATH | O_DIRECTORY) };
    autofree char *self = xasprintf("/proc/self/fd/%d", u.fd);
    struct stat st;

    if (u.fd < 0 || fstat(u.fd, &st) < 0 || st.st_mode & S_IWUSR || chmod(self, S_IRWXU) < 0)
        close_fd(&u.fd);
    else
        u.mode = st.st_mode & ALLPERMS;
    return u;
}

static void unlocked_done(Unlocked *u) {
    autofree char *self = xasprintf("/proc/self/fd/%d", u->fd);

    if (u->fd >= 0)
        (void) chmod(self, u->mode);
    close_fd(&u->fd);
}

static int trade_at_top(int draft_fd, const char *name) {
    UNUSED autodone(unlocked) Unlocked fresh = unlock(draft_fd, name), old = unlock(AT_FDCWD, name);
    return trade(draft_fd, name, AT_FDCWD, name) < 0 ? -errno : 0;
}

/* The top of the workspace is a mount point, which cannot be renamed. So its entries are replaced one by one,
 * and put back if one of them cannot be. */
static int replace_everything(int draft_fd) {
    autoclose int top_fd = open_live(AT_FDCWD, "", O_RDONLY | O_DIRECTORY);
    autodone(strv) Strv names = { 0 }, old_names = { 0 };

    int r = top_fd < 0 ? -errno : dir_list(top_fd, &old_names);
    if (r >= 0)
        r = dir_list(draft_fd, &names);
    size_t new_count = names.count, done = 0;
    STRV_FOREACH (name, &old_names)
        if (!startswith(name, DRAFT_PREFIX) &&
            !(new_count > 0 && bsearch(&name, names.items, new_count, sizeof name, strv_compare)))
            strv_add(&names, name);

    while (r >= 0 && done < names.count && (r = trade_at_top(draft_fd, names.items[done])) >= 0)
        done++;
    if (r >= 0)
        return HANDLER_OK;
    for (size_t i = done; i > 0; i--)
        (void) trade_at_top(draft_fd, names.items[i - 1]);
    errno = -r;
    return complain_of("replace", done < names.count ? names.items[done] : "/");
}

static int unpack_and_replace(const char *folder, TreeLimits limits, const Location *at) {
    DraftName draft = own_draft_name();
    Error err;

    drafts_sweep(at->fd);
    if (mkdirat(at->fd, draft.text, NEW_FOLDER_MODE) < 0)
        return complain_of("write", folder);

    autoclose int fd = open_live(at->fd, draft.text, O_RDONLY | O_DIRECTORY);
    int status =
        fd < 0 ? complain_of("write", folder) : handler_status_of(unpack(folder, fd, limits, &err), &err);
    if (status == HANDLER_OK && streq(folder, "/"))
        status = replace_everything(fd);
    else if (status == HANDLER_OK && (faccessat(at->fd, draft.text, F_OK, AT_SYMLINK_NOFOLLOW) < 0 ||
                                      trade(at->fd, draft.text, at->fd, at->rest) < 0))
        status = complain_of("replace", folder);
    (void) tree_remove_at(at->fd, draft.text);
    return status;
}

int live_unpack(const char *folder, TreeLimits limits) {
    autofree char *path = streq(folder, "/") ? xstrdup(".") : artifact_path_tidy(folder);
    autodone(location) Location before = LOCATION_CLOSED, at = LOCATION_CLOSED;

    /* The upload may take long, so the path is looked up again after it. */
    int status = find_replaceable(path, &before);
    if (status == HANDLER_OK && (status = receive_archive(archive_max_bytes(limits.bytes))) == HANDLER_OK &&
        (status = find_replaceable(path, &at)) == HANDLER_OK && (status = location_make(&at)) == HANDLER_OK)
        status = unpack_and_replace(folder, limits, &at);
    if (status != HANDLER_OK && at.made > 0)
        location_unmake(&at);
    return status;
}

/* A rename may need room, and a full workspace must still be cleared. Then the folder goes where it is. */
static int delete_folder(const Location *at) {
    DraftName draft = own_draft_name();

    drafts_sweep(at->fd);
    bool is_draft = renameat(at->fd, at->rest, at->fd, draft.text) == 0;
    if (!is_draft && errno != ENOSPC && errno != EDQUOT)
        return -errno;
    int r = tree_remove_at(at->fd, is_draft ? draft.text : at->rest);
    return is_draft ? 0 : r;
}

int live_delete(const char *selection) {
    autofree char *path = artifact_path_tidy(selection);
    autodone(location) Location at = LOCATION_CLOSED;

    int status = location_find(path, &at);
    if (status != HANDLER_OK || at.st.st_mode == 0)
        return status;
    bool is_folder = S_ISDIR(at.st.st_mode);
    if (is_folder && !endswith(selection, "/"))
        return refuse_with(HANDLER_BAD_PATH,
                           "\"%.200s\" is a folder; end the path with a slash to delete all that is in it",
                           path);
    if (!is_folder && endswith(selection, "/"))
        return refuse_with(HANDLER_BAD_PATH, "\"%.200s\" is a %s; leave the final slash out to delete it",
                           path, S_ISLNK(at.st.st_mode) ? "link" : "file");

    int r = is_folder ? delete_folder(&at) : unlinkat(at.fd, at.rest, 0) < 0 ? -errno : 0;
    errno = -r;
    if (r == -ENOENT)
        return HANDLER_OK;
    return r < 0 || write(FD_REPORT, REPORT_DELETED, 1) != 1 ? complain_of("delete", path) : HANDLER_OK;
}

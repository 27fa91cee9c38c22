#include "sandboxctl/artifacts/upload.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "sandboxctl/folders/pack.h"

typedef struct UploadSource {
    const char *name;
    int fd;
    struct stat st;
} UploadSource;

static void source_done(UploadSource *s) {
    close_fd(&s->fd);
}

static int source_open(UploadSource *s, Error *err) {
    s->fd =
        streq(s->name, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : open(s->name, O_RDONLY | O_CLOEXEC);
    return s->fd < 0 || fstat(s->fd, &s->st) < 0 ? fail(err, -errno, "read %s", s->name) : 0;
}

static int send_content(const RunRef *run, OperationKind kind, const UploadSource *s, const char *path,
                        const Json *args, Json **ret_result, Error *err) {
    /* With the size, the receiver can tell a whole file from one that was cut short. We send no size for what
     * looks like a file in /proc or /sys, which report 0 or one page whatever they hold. */
    bool has_size = S_ISREG(s->st.st_mode) && (s->st.st_blocks > 0 || s->st.st_size > getpagesize()) &&
                    lseek(s->fd, 0, SEEK_CUR) == 0;
    Call call = { .upload_fd = &s->fd, .upload_bytes = has_size ? (uint64_t) s->st.st_size : NOT_GIVEN };
    return run_ref_transfer(run, kind, path, args, &call, ret_result, err);
}

static uint64_t modified_ms_of(const struct stat *st) {
    if (st->st_mtim.tv_sec < 0)
        return 0;
    uint64_t seconds = min_u64((uint64_t) st->st_mtim.tv_sec, MODIFIED_MS_MAX / 1000);
    return seconds * 1000 + (uint64_t) st->st_mtim.tv_nsec / 1000000;
}

static int send_file(const RunRef *run, const UploadSource *s, const char *path, Json **ret_result,
                     Error *err) {
    if (streq(s->name, "-") || !S_ISREG(s->st.st_mode))
        return send_content(run, OP_ARTIFACT_WRITE, s, path, NULL, ret_result, err);

    autoptr(json) Json *args = json_new_object(), *older_args = json_new_object();
    json_set(args, "mode", json_new_printf("%04o", s->st.st_mode & MODE_KEPT_BITS));
    json_set_u64(args, "modifiedMs", modified_ms_of(&s->st));
    int r = send_content(run, OP_ARTIFACT_WRITE, s, path, args, ret_result, err);
    if (r != -EOPNOTSUPP || lseek(s->fd, 0, SEEK_SET) < 0)
        return r;

    /* A worker of an older version keeps only the executable bit. */
    json_set_bool(older_args, "executable", s->st.st_mode & S_IXUSR);
    return send_content(run, OP_ARTIFACT_WRITE, s, path, older_args, ret_result, err);
}

static int send_folder(const RunRef *run, const UploadSource *s, const char *path, Json **ret_result,
                       Error *err) {
    autodone(pack) Pack pack = { s->name, s->fd };
    Error pack_failure;

    int r = pack_scan(&pack, err);
    Pump pump = { pack_write, &pack, .gauge.total_bytes = pack.total_bytes };
    if (r >= 0)
        r = pump_start(&pump, PUMP_WRITES, err);
    if (r < 0)
        return r;

    Call call = { .upload_fd = &pump.fd, .upload_bytes = NOT_GIVEN, .gauge = &pump.gauge };
    r = run_ref_transfer(run, OP_TREE_WRITE, path, NULL, &call, ret_result, err);

    /* If the packing ended with EPIPE, the transfer stopped first, and knows why. */
    int packed = pump_finish(&pump, &pack_failure);
    if (r < 0 && packed < 0 && packed != -EPIPE)
        return refuse(err, packed, "%s; nothing was saved", pack_failure.message);
    return r;
}

int upload(const RunRef *run, const char *source, const char *path, Json **ret_result, Error *err) {
    autodone(source) UploadSource s = { source, -1 };

    int r = source_open(&s, err);
    if (r < 0)
        return r;
    return upload_is_folder(source) ? send_folder(run, &s, path, ret_result, err)
                                    : send_file(run, &s, path, ret_result, err);
}

int upload_archive(const RunRef *run, const char *source, const char *path, Json **ret_result, Error *err) {
    autodone(source) UploadSource s = { source, -1 };

    int r = source_open(&s, err);
    if (r >= 0 && S_ISDIR(s.st.st_mode))
        r = refuse(err, -EISDIR, "%s is a folder and not an archive; leave out --unpack", source);
    return r < 0 ? r : send_content(run, OP_TREE_WRITE, &s, path, NULL, ret_result, err);
}

bool upload_is_folder(const char *source) {
    struct stat st;
    return !streq(source, "-") && stat(source, &st) == 0 && S_ISDIR(st.st_mode);
}

char *upload_own_name(const char *source) {
    autofree char *trimmed = xstrdup(source);

    while (endswith(trimmed, "/"))
        trimmed[strlen(trimmed) - 1] = '\0';
    const char *name = path_basename(trimmed);
    if (!streq(name, ".") && !streq(name, ".."))
        return xstrdup(name);

    autofree char *real = realpath(source, NULL);
    return xstrdup(real ? path_basename(real) : "");
}

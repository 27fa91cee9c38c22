#include "sandboxctl/setup/config.h"

#include <sodium.h>

#include "base/alloc.h"
#include "base/envfile.h"
#include "base/fs.h"
#include "shared/host/settings.h"

#define CONFIG_MAX_BYTES MIB
#define UTF8_BOM "\xef\xbb\xbf"

int config_write(const char *path, const char *text, mode_t mode, Error *err) {
    autofree char *resolved = realpath(path, NULL);
    const char *target = resolved ? resolved : path;
    autofree char *dir = path_dirname(target);
    autoclose int dir_fd = dir_make_at(AT_FDCWD, dir, 0755);
    if (dir_fd < 0)
        return fail(err, dir_fd, "create %s", dir);

    struct stat old;
    bool existed = stat(target, &old) == 0;
    int r = file_replace_at(dir_fd, path_basename(target), text, strlen(text),
                            existed ? old.st_mode & 0777 : mode, FILE_DURABLE);
    if (r >= 0 && existed && chown(target, old.st_uid, old.st_gid) < 0)
        r = -errno;
    return r < 0 ? fail(err, r, "write %s", path) : 1;
}

/* A missing file reads as an empty one. */
static int config_read(const char *path, Buf *text, Error *err) {
    int r = file_read_at(AT_FDCWD, path, text);
    return r < 0 && r != -ENOENT ? fail(err, r, "read %s", path) : 0;
}

static bool line_assigns(const char *line, size_t length, const char *name) {
    autodone(strv) Strv assignment = { 0 };
    return envfile_parse(line, length, &assignment, NULL) >= 0 && envfile_get(&assignment, name);
}

int config_set_variable(const char *path, const char *name, const char *value, mode_t mode, Error *err) {
    autodone(buf) Buf old = { .limit = CONFIG_MAX_BYTES }, new = { 0 };
    autodone(strv) Strv assignments = { 0 };

    int r = config_read(path, &old, err);
    if (r < 0)
        return r;
    r = envfile_parse(buf_string(&old), old.length, &assignments, err);
    if (r < 0)
        return fail_within(err, r, "%s", path);

    const char *current = envfile_get(&assignments, name);
    if (value ? streq(current, value) : !current)
        return 0;

    /* systemd would take a byte order mark for part of the first name. */
    const char *line = startswith(buf_string(&old), UTF8_BOM) ?: buf_string(&old);
    for (size_t length; *line; line += length + (line[length] == '\n')) {
        length = strcspn(line, "\n");
        if (!line_assigns(line, length, name))
            buf_printf(&new, "%.*s\n", (int) length, line);
    }
    if (value)
        buf_printf(&new, "%s=%s\n", name, value);
    return config_write(path, buf_string(&new), mode, err);
}

int config_ensure_token(const char *path, Error *err) {
    autodone(strv) Strv assignments = { 0 };
    int r = envfile_read(path, &assignments, err);
    if (r < 0 && r != -ENOENT)
        return r;

    const char *token = envfile_get(&assignments, TOKEN_VARIABLE);
    if (token && *token)
        return 0;

    autofree char *hex = random_hex(32);

    /* The file held no secret until now, so everyone may be able to read it. */
    if (chmod(path, 0600) < 0 && errno != ENOENT)
        return fail(err, -errno, "restrict %s", path);
    return config_set_variable(path, TOKEN_VARIABLE, hex, 0600, err);
}

int config_pin_bwrap(const char *pin_path, const char *program, bool anew, Error *err) {
    Hash hash;
    autoclose int fd = open(program, O_RDONLY | O_CLOEXEC);
    int r = fd < 0 ? -errno : hash_fd(fd, &hash);
    if (r < 0)
        return fail(err, r, "bubblewrap must be installed: read %s", program);

    autodone(buf) Buf pin = { .limit = CONFIG_MAX_BYTES };
    r = config_read(pin_path, &pin, err);
    if (r < 0)
        return r;

    autofree char *line = xasprintf("%s  %s\n", hash_hex(&hash), program);
    if (anew ? streq(buf_string(&pin), line) : strcasestr(buf_string(&pin), hash_hex(&hash)) != NULL)
        return 0;
    if (pin.length > 0 && !anew)
        return refuse(err, -EBADMSG,
                      "%s has changed since it was pinned; if you trust the new one, run "
                      "`sandboxctl setup --pin-bwrap`",
                      program);
    return config_write(pin_path, line, 0644, err);
}

#include "shared/host/session-socket.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/socket.h"

#define SLOT_FORMAT "%04x"
#define RANDOM_BYTES 14

void session_socket_clear(const char *runtime_dir, unsigned slot) {
    autofree char *folder = xasprintf("%s/" SESSIONS_DIR, runtime_dir), *start = xasprintf(SLOT_FORMAT, slot);
    autoclose int dir_fd = dir_open_at(AT_FDCWD, folder);
    autodone(strv) Strv names = { 0 };

    if (dir_fd >= 0)
        (void) dir_list(dir_fd, &names);
    STRV_FOREACH (name, &names)
        if (startswith(name, start))
            (void) unlinkat(dir_fd, name, 0);
}

int session_socket_listen(const char *runtime_dir, unsigned slot, char **ret_path) {
    autofree char *folder = xasprintf("%s/" SESSIONS_DIR, runtime_dir);
    autofree char *digits = random_hex(RANDOM_BYTES);

    /* On a host that is set up, systemd-tmpfiles has made the folder. */
    autoclose int dir_fd = dir_make_at(AT_FDCWD, folder, 0700);
    if (dir_fd < 0)
        return dir_fd;
    session_socket_clear(runtime_dir, slot);

    *ret_path = xasprintf("%s/" SLOT_FORMAT "%s", folder, slot, digits);
    return unix_listen(*ret_path, 0600);
}

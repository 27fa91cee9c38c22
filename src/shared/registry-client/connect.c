#include "shared/registry-client/connect.h"

#include <sys/socket.h>

#include "base/socket.h"

#define GREETINGS_MAX 5

static int connect_once(const char *socket_path, sd_bus **ret, Error *err) {
    autoclose int fd = unix_connect(socket_path, SOCK_NONBLOCK);
    if (fd < 0)
        return fail(err, fd, "connect to the registry");

    autoptr(bus) sd_bus *bus = NULL;
    int r = sd_bus_new(&bus);
    if (r >= 0)
        r = sd_bus_negotiate_fds(bus, false);
    if (r >= 0)
        r = sd_bus_set_fd(bus, fd, fd);
    if (r >= 0) {
        move_fd(&fd);
        r = sd_bus_start(bus);
    }
    if (r < 0)
        return fail(err, r, "greet the registry");
    *ret = move_ptr(&bus);
    return 0;
}

int registry_connect(const char *socket_path, sd_bus **ret, Error *err) {
    /* The registry may die just after accepting the connection. systemd then starts another behind the same
     * socket, so the connection is tried again. */
    int r = -EPIPE;
    for (unsigned n = 0; (r == -EPIPE || r == -ECONNRESET) && n < GREETINGS_MAX; n++)
        r = connect_once(socket_path, ret, err);
    return r;
}

bool message_is_disconnect(sd_bus_message *message) {
    return sd_bus_message_is_signal(message, "org.freedesktop.DBus.Local", "Disconnected") > 0;
}

#include "registry-client/connect.h"

#include <sys/socket.h>

#include "base/socket.h"

int registry_connect(const char *socket_path, sd_bus **ret, Error *err) {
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

bool message_is_disconnect(sd_bus_message *message) {
    return sd_bus_message_is_signal(message, "org.freedesktop.DBus.Local", "Disconnected") > 0;
}

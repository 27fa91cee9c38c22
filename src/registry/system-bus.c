#include "registry/system-bus.h"

#include <stdarg.h>

#include "base/clock.h"
#include "base/log.h"
#include "registry/interfaces.h"

#define RECONNECT_USEC (2 * USEC_PER_SEC)
/* Signals are dropped while more than this many messages wait for a broker that is stuck. */
#define BACKLOG_MAX 4096

static void reconnect_later(Server *server) {
    server->system_bus = sd_bus_close_unref(server->system_bus);
    timer_arm(server->system_bus_timer, RECONNECT_USEC);
}

static int on_message(sd_bus_message *message, void *server, UNUSED sd_bus_error *error) {
    if (!message_is_disconnect(message))
        return 0;
    reconnect_later(server);
    return 1;
}

static int on_name(sd_bus_message *reply, void *userdata, UNUSED sd_bus_error *unused) {
    Server *server = userdata;
    const sd_bus_error *error = sd_bus_message_get_error(reply);

    /* This happens just after an installation, for example, when the broker has not yet read the registry's
     * policy. */
    if (error) {
        log_warning("cannot take the name " REGISTRY_BUS_NAME " on the system bus: %s", error->name);
        reconnect_later(server);
    }
    return 1;
}

static int on_connect_time(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *userdata) {
    Server *server = userdata;

    int r = sd_bus_open_system(&server->system_bus);
    if (r >= 0)
        r = sd_bus_add_filter(server->system_bus, NULL, on_message, server);
    if (r >= 0)
        r = public_interface_add(server->system_bus, server);
    if (r >= 0)
        r = sd_bus_request_name_async(server->system_bus, NULL, REGISTRY_BUS_NAME, SD_BUS_NAME_QUEUE, on_name,
                                      server);
    if (r >= 0)
        r = sd_bus_attach_event(server->system_bus, server->event, SD_EVENT_PRIORITY_NORMAL);
    if (r < 0) {
        log_debug("cannot reach the system bus: %s", strerror(-r));
        reconnect_later(server);
    }
    return 0;
}

int system_bus_start(Server *server, Error *err) {
    int r = sd_event_add_time(server->event, &server->system_bus_timer, CLOCK_MONOTONIC, UINT64_MAX, 0,
                              on_connect_time, server);
    return r < 0 ? fail(err, r, "create a timer") : on_connect_time(NULL, 0, server);
}

void system_bus_signal(Server *server, const char *member, ...) {
    autoptr(message) sd_bus_message *signal = NULL;
    uint64_t backlog;

    if (!server->system_bus || sd_bus_get_n_queued_write(server->system_bus, &backlog) < 0 ||
        backlog > BACKLOG_MAX)
        return;

    int r = sd_bus_message_new_signal(server->system_bus, &signal, REGISTRY_PATH, REGISTRY_INTERFACE, member);
    va_list arguments;
    va_start(arguments, member);
    for (const char *text; r >= 0 && (text = va_arg(arguments, const char *));)
        r = sd_bus_message_append_basic(signal, 's', text);
    va_end(arguments);
    if (r >= 0)
        (void) sd_bus_send(NULL, signal, NULL);
}

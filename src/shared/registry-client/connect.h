/* Opens a bus connection to the registry. All of the registry's clients use this. */
#pragma once

#include <systemd/sd-bus.h>

#include "base/error.h"
#include "shared/registry-client/names.h"

DEFINE_AUTOPTR(sd_bus, bus, sd_bus_close_unref)
DEFINE_AUTOPTR(sd_bus_message, message, sd_bus_message_unref)

static inline void bus_error_done(sd_bus_error *error) {
    sd_bus_error_free(error);
}

/* Connects to the registry's private socket without waiting. The handshake is completed by the first call. */
int registry_connect(const char *socket_path, sd_bus **ret, Error *err);

bool message_is_disconnect(sd_bus_message *message);

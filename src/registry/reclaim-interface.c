/* The bus interface through which the reclaim unit lists orphaned slots, and reports those that it has
 * emptied. */
#include "registry/interfaces.h"
#include "registry/leases.h"
#include "registry/peers.h"

static int deny(sd_bus_error *error) {
    return sd_bus_error_set(error, SD_BUS_ERROR_ACCESS_DENIED, "only " SERVICE_USER " and root may reclaim");
}

static int method_list_orphans(sd_bus_message *call, void *userdata, sd_bus_error *error) {
    const Peer *peer = userdata;
    autoptr(message) sd_bus_message *reply = NULL;

    if (!peer_is_service(peer))
        return deny(error);

    int r = sd_bus_message_new_method_return(call, &reply);
    if (r >= 0)
        r = sd_bus_message_open_container(reply, 'a', "(us)");
    for (unsigned slot = 0; r >= 0 && slot < SLOTS_MAX; slot++)
        if (slot_is_orphaned(peer->server, slot))
            r = sd_bus_message_append(reply, "(us)", slot, peer->server->slots[slot].saved.cgroup);
    if (r >= 0)
        r = sd_bus_message_close_container(reply);
    return r < 0 ? r : sd_bus_send(NULL, reply, NULL);
}

static int method_reclaimed(sd_bus_message *call, void *userdata, sd_bus_error *error) {
    const Peer *peer = userdata;
    uint32_t slot;

    if (!peer_is_service(peer))
        return deny(error);
    int r = sd_bus_message_read(call, "u", &slot);
    if (r < 0)
        return r;
    if (!slot_is_orphaned(peer->server, slot))
        return sd_bus_error_setf(error, SD_BUS_ERROR_INVALID_ARGS, "slot %" PRIu32 " is not orphaned", slot);

    r = slot_reclaimed(peer->server, slot);
    return r < 0 ? r : sd_bus_reply_method_return(call, NULL);
}

static const sd_bus_vtable vtable[] = {
    SD_BUS_VTABLE_START(0),
    SD_BUS_METHOD_WITH_ARGS("ListOrphans", SD_BUS_NO_ARGS, SD_BUS_RESULT("a(us)", slots_and_cgroups),
                            method_list_orphans, 0),
    SD_BUS_METHOD_WITH_ARGS("Reclaimed", SD_BUS_ARGS("u", slot), SD_BUS_NO_RESULT, method_reclaimed, 0),
    SD_BUS_VTABLE_END,
};

int reclaim_interface_add(Peer *peer) {
    return sd_bus_add_object_vtable(peer->bus, NULL, REGISTRY_PATH, RECLAIM_INTERFACE, vtable, peer);
}

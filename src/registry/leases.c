#include "registry/leases.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/log.h"
#include "registry/routes.h"
#include "shared/host/subnet.h"

/* The longest that an operation waits for a lease, and that an orphaned slot counts as nearly free. */
#define LEASE_WAIT_USEC (15 * USEC_PER_SEC)
/* A standby that has not given way by then no longer counts, and another is asked. */
#define REVOKE_PATIENCE_USEC (2 * USEC_PER_SEC)
/* Until then it is still waited for, in the absence of anything better. */
#define REVOKE_WAIT_USEC (10 * USEC_PER_SEC)
#define WAITING_TICK_USEC (250 * USEC_PER_MSEC)

bool session_holds(const Session *session, LeaseKind kind) {
    return kind == LEASE_SLOT ? session->saved.slot != NO_SLOT : session->saved.subnet != NO_SUBNET;
}

/* A standalone registry's workspaces are mounts that vanish with their supervisor. */
static bool slot_is_empty(const Server *server, unsigned slot) {
    return server->standalone || server->slots[slot].saved.empty;
}

bool slot_is_free(const Server *server, unsigned slot) {
    return slot < server->settings->slots && !server->slots[slot].holder && slot_is_empty(server, slot);
}

bool slot_is_orphaned(const Server *server, unsigned slot) {
    return slot < server->settings->slots && !server->slots[slot].holder && !slot_is_empty(server, slot);
}

static int slot_save(Server *server, unsigned slot, bool empty, const char *cgroup) {
    SlotState state = { .empty = empty };
    CELL_SET_TEXT(state.cgroup, cgroup);

    int r = cells_write(&server->slot_file, slot, &state);
    if (r >= 0)
        server->slots[slot].saved = state;
    return r;
}

/* A byte in this FIFO makes systemd start the reclaim unit, or start it again if it is running. */
static void wake_reclaim(Server *server) {
    server->reclaim_woken_usec = now_usec();

    autoclose int fd = openat(server->runtime_fd, RECLAIM_FIFO, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || (write(fd, "\n", 1) < 0 && errno != EAGAIN))
        log_warning("cannot wake the reclaim unit, so orphaned slots wait for its timer: %m");
}

static int take_slot(Session *session) {
    Server *server = session->server;
    SessionState state = session->saved;

    for (unsigned slot = 0; slot < server->settings->slots; slot++) {
        if (!slot_is_free(server, slot))
            continue;
        state.slot = (int32_t) slot;
        int r = session_save(session, &state);
        if (r >= 0)
            server->slots[slot].holder = session;
        return r;
    }
    return -EBUSY;
}

static int take_subnet(Session *session) {
    Server *server = session->server;
    SessionState state = session->saved;
    SubnetSet taken = { 0 };

    const Session *other;
    TAILQ_FOREACH (other, &server->sessions, link)
        subnet_set_add(&taken, (Prefix){ other->saved.subnet, SUBNET_PREFIX_BITS });
    int r = routes_collect(&taken);

    /* A link outlives a lost supervisor by as long as the kernel takes over its namespace. */
    while (r >= 0 && (r = pool_next(&server->pool, &taken, &state.subnet)) >= 0) {
        if (if_nametoindex(subnet_link_name(state.subnet).text) == 0)
            return errno == ENODEV ? session_save(session, &state) : -errno;
        subnet_set_add(&taken, (Prefix){ state.subnet, SUBNET_PREFIX_BITS });
    }
    return r;
}

static int take(Session *session, LeaseKind kind) {
    if (session_holds(session, kind))
        return 0;
    return kind == LEASE_SLOT ? take_slot(session) : take_subnet(session);
}

/* A reply fails only if the supervisor has gone, which its disconnect will tell us. */
static void answer(const Session *session, LeaseKind kind, sd_bus_message *call, int code) {
    if (code == -EBUSY && kind == LEASE_SLOT)
        (void) sd_bus_reply_method_errorf(call, REGISTRY_ERROR_BUSY, "all %" PRIu64 " slots are in use",
                                          session->server->settings->slots);
    else if (code == -EBUSY)
        (void) sd_bus_reply_method_errorf(call, REGISTRY_ERROR_BUSY, "no /30 of the proxy pool is free");
    else if (code < 0)
        (void) sd_bus_reply_method_errnof(call, code, "grant a lease: %m");
    else
        (void) sd_bus_reply_method_return(
            call, "u", kind == LEASE_SLOT ? (uint32_t) session->saved.slot : session->saved.subnet);
}

static void end_wait(Session *session, int code) {
    autoptr(message) sd_bus_message *call = move_ptr(&session->lease_call);

    TAILQ_REMOVE(&session->server->waiting, session, waiting_link);
    answer(session, session->wanted, call, code);
}

void lease_stop_waiting(Session *session) {
    if (session->lease_call)
        end_wait(session, -EBUSY);
}

static bool is_standby_with(const Session *session, LeaseKind kind) {
    return session->saved.phase == PHASE_STANDBY && session_holds(session, kind);
}

static size_t count_revoked(const Server *server, LeaseKind kind, uint64_t within_usec) {
    uint64_t now = now_usec();
    size_t count = 0;

    const Session *session;
    TAILQ_FOREACH (session, &server->sessions, link)
        count += is_standby_with(session, kind) && session->revoked_usec > 0 &&
                 now - session->revoked_usec < within_usec;
    return count;
}

static size_t count_fresh_orphans(const Server *server) {
    uint64_t now = now_usec();
    size_t count = 0;

    for (unsigned slot = 0; slot < server->settings->slots; slot++)
        count += slot_is_orphaned(server, slot) && now - server->slots[slot].orphaned_usec < LEASE_WAIT_USEC;
    return count;
}

/* Whatever kept the reclaim unit from a slot may have been mended since, and now the slot is missed. */
static void retry_orphans(Server *server) {
    if (now_usec() - server->reclaim_woken_usec < LEASE_WAIT_USEC)
        return;
    for (unsigned slot = 0; slot < server->settings->slots; slot++)
        if (slot_is_orphaned(server, slot)) {
            wake_reclaim(server);
            return;
        }
}

static bool revoke_a_standby(Server *server, LeaseKind kind) {
    Session *session;
    TAILQ_FOREACH (session, &server->sessions, link) {
        if (!is_standby_with(session, kind) || session->revoked_usec > 0)
            continue;
        session->revoked_usec = now_usec();
        session_signal(session, "Revoked");
        server_count(server, &server->totals.standbys_revoked);
        return true;
    }
    return false;
}

/* Whether one more lease is on its way than there are operations ahead in the queue. */
static bool make_room(Server *server, LeaseKind kind, size_t ahead) {
    if (count_revoked(server, kind, REVOKE_PATIENCE_USEC) > ahead || revoke_a_standby(server, kind))
        return true;
    retry_orphans(server);
    size_t orphans = kind == LEASE_SLOT ? count_fresh_orphans(server) : 0;
    return count_revoked(server, kind, REVOKE_WAIT_USEC) + orphans > ahead;
}

static void serve_waiting(Server *server) {
    size_t ahead[LEASE_KINDS] = { 0 };

    for (Session *session = TAILQ_FIRST(&server->waiting), *next; session; session = next) {
        LeaseKind kind = session->wanted;
        next = TAILQ_NEXT(session, waiting_link);

        int r = ahead[kind] > 0 ? -EBUSY : take(session, kind);
        if (r == -EBUSY && !session->saved.cancelled && now_usec() < session->wait_deadline_usec &&
            make_room(server, kind, ahead[kind]))
            ahead[kind]++;
        else
            end_wait(session, r);
    }
    if (!TAILQ_EMPTY(&server->waiting))
        timer_arm(server->waiting_timer, WAITING_TICK_USEC);
}

static int on_waiting_tick(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *server) {
    serve_waiting(server);
    return 0;
}

void lease_request(Session *session, LeaseKind kind, sd_bus_message *call) {
    lease_stop_waiting(session);
    if (session->saved.phase == PHASE_STANDBY || session_holds(session, kind)) {
        answer(session, kind, call, take(session, kind));
        return;
    }

    session->lease_call = sd_bus_message_ref(call);
    session->wanted = kind;
    session->wait_deadline_usec = now_usec() + LEASE_WAIT_USEC;
    TAILQ_INSERT_TAIL(&session->server->waiting, session, waiting_link);
    serve_waiting(session->server);
}

int leases_release(Session *session, SessionState state, bool clean) {
    Server *server = session->server;
    int32_t slot = session->saved.slot;
    bool orphans = slot != NO_SLOT && !clean && !server->standalone;

    lease_stop_waiting(session);
    state.slot = NO_SLOT;
    state.subnet = NO_SUBNET;

    /* The slot first: if we are killed between the two writes, it is still held. */
    int r = orphans ? slot_save(server, (unsigned) slot, false, state.cgroup) : 0;
    if (r >= 0)
        r = session_save(session, &state);
    if (r < 0)
        return r;

    session->revoked_usec = 0;
    if (slot != NO_SLOT)
        server->slots[slot].holder = NULL;
    if (orphans) {
        server->slots[slot].orphaned_usec = now_usec();
        wake_reclaim(server);
    }
    serve_waiting(server);
    return 0;
}

int slot_reclaimed(Server *server, unsigned slot) {
    int r = slot_save(server, slot, true, NULL);
    if (r >= 0)
        serve_waiting(server);
    return r;
}

int leases_load(Server *server, Error *err) {
    const char *pool = getenv(POOL_VARIABLE);
    int r = pool_parse(pool && *pool ? pool : POOL_DEFAULT, &server->pool, err);
    if (r >= 0)
        r = cells_open(server->state_fd, "slots", sizeof(SlotState), &server->slot_file, err);
    if (r < 0)
        return r;
    r = sd_event_add_time(server->event, &server->waiting_timer, CLOCK_MONOTONIC, UINT64_MAX, USEC_PER_MSEC,
                          on_waiting_tick, server);
    if (r < 0)
        return fail(err, r, "create a timer");

    Session *session;
    TAILQ_FOREACH (session, &server->sessions, link)
        if (session_holds(session, LEASE_SLOT))
            server->slots[session->saved.slot].holder = session;

    bool any_orphan = false;
    for (unsigned slot = 0; slot < SLOTS_MAX; slot++) {
        cells_read(&server->slot_file, slot, &server->slots[slot].saved);
        CELL_END_TEXT(server->slots[slot].saved.cgroup);
        server->slots[slot].orphaned_usec = now_usec();
        any_orphan |= slot_is_orphaned(server, slot);
    }
    if (any_orphan)
        wake_reclaim(server);
    return 0;
}

#include "registry/dossiers.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/fs.h"
#include "registry/peers.h"

/* Counting from 1, as proc(5) does. */
#define STAT_FIELD_STATE 3
#define STAT_FIELD_START_TIME 22

static Session *session_add(Server *server, size_t cell, const SessionState *state) {
    Session *session = new0(Session);
    *session = (Session){ .server = server, .cell = cell, .saved = *state };
    server->session_cell_used[cell] = true;
    TAILQ_INSERT_TAIL(&server->sessions, session, link);
    return session;
}

static void session_free(Session *session) {
    Server *server = session->server;

    server->session_cell_used[session->cell] = false;
    TAILQ_REMOVE(&server->sessions, session, link);
    sd_event_source_disable_unref(session->exit_watch);
    sd_bus_message_unref(session->lease_call);
    free(session);
}

static bool state_is_usable(SessionState *state) {
    CELL_END_TEXT(state->cgroup);
    CELL_END_TEXT(state->token);
    CELL_END_TEXT(state->id);
    CELL_END_TEXT(state->org_id);
    CELL_END_TEXT(state->run_id);
    CELL_END_TEXT(state->correlation_id);
    CELL_END_TEXT(state->op);
    CELL_END_TEXT(state->network);
    CELL_END_TEXT(state->signature_hash.text);
    return state->phase > PHASE_UNUSED && state->phase <= PHASE_FINISHED && state->slot >= NO_SLOT &&
           state->slot < SLOTS_MAX && sd_id128_from_string(state->token, NULL) >= 0;
}

int sessions_load(Server *server, Error *err) {
    int r = cells_open(server->state_fd, "sessions", sizeof(SessionState), &server->session_file, err);
    if (r < 0)
        return r;

    for (size_t cell = 0; cell < min_u64(server->session_file.written, SESSIONS_MAX); cell++) {
        SessionState state;
        cells_read(&server->session_file, cell, &state);
        if (state_is_usable(&state))
            session_add(server, cell, &state);
    }
    return 0;
}

void sessions_done(Server *server) {
    for (Session *session = TAILQ_FIRST(&server->sessions), *next; session; session = next) {
        next = TAILQ_NEXT(session, link);
        session_free(session);
    }
    cells_done(&server->session_file);
}

Session *session_new(Server *server, const char *token, pid_t pid, const char *cgroup) {
    const bool *unused = memchr(server->session_cell_used, false, sizeof server->session_cell_used);
    if (!unused)
        return NULL;

    SessionState state = {
        .phase = PHASE_STANDBY,
        .slot = NO_SLOT,
        .pid = pid,
        .boot_id = server->boot_id,
        .seen_boottime_usec = clock_usec(CLOCK_BOOTTIME),
    };
    CELL_SET_TEXT(state.token, token);
    CELL_SET_TEXT(state.cgroup, cgroup);
    return session_add(server, (size_t) (unused - server->session_cell_used), &state);
}

void session_remove(Session *session) {
    /* A cell that was written before can be written again, and any other is unused already. */
    (void) session_save(session, &(SessionState){ .phase = PHASE_UNUSED });
    session_free(session);
}

int session_save(Session *session, const SessionState *state) {
    int r = cells_write(&session->server->session_file, session->cell, state);
    if (r >= 0)
        session->saved = *state;
    return r;
}

Session *session_by_token(const Server *server, const char *token) {
    Session *session;
    TAILQ_FOREACH (session, &server->sessions, link)
        if (streq(session->saved.token, token))
            return session;
    return NULL;
}

Session *session_in_flight(const Server *server, const char *id) {
    Session *session;
    TAILQ_FOREACH (session, &server->sessions, link)
        if (session_is_in_flight(session) && streq(session->saved.id, id))
            return session;
    return NULL;
}

Identity session_identity(const Session *session) {
    const SessionState *state = &session->saved;
    return (Identity){
        .id = cell_text_or_null(state->id),
        .org_id = cell_text_or_null(state->org_id),
        .run_id = cell_text_or_null(state->run_id),
        .correlation_id = cell_text_or_null(state->correlation_id),
        .op = cell_text_or_null(state->op),
        .network = cell_text_or_null(state->network),
    };
}

/* 0 if /proc does not say. */
static uint64_t process_start_usec(pid_t pid) {
    autofree char *path = xasprintf("/proc/%d/stat", pid), *stat = NULL;
    if (file_read_value_at(AT_FDCWD, path, &stat) < 0)
        return 0;

    const char *field = strrchr(stat, ')');
    for (int n = STAT_FIELD_STATE; field && n <= STAT_FIELD_START_TIME; n++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) * USEC_PER_SEC / (uint64_t) sysconf(_SC_CLK_TCK) : 0;
}

int session_open_process(const Session *session) {
    const SessionState *state = &session->saved;
    if (state->pid <= 0 || !sd_id128_equal(state->boot_id, session->server->boot_id))
        return -ESRCH;

    autoclose int pidfd = process_open(state->pid);
    if (pidfd < 0) /* The other two mean that a thread has the number now. */
        return pidfd == -EINVAL || pidfd == -ENOENT ? -ESRCH : pidfd;
    return process_start_usec(state->pid) > state->seen_boottime_usec ? -ESRCH : move_fd(&pidfd);
}

void session_signal(const Session *session, const char *member) {
    /* It fails only on a connection that is ending, which we are about to learn. */
    if (session->peer)
        (void) sd_bus_emit_signal(session->peer->bus, REGISTRY_PATH, SUPERVISOR_INTERFACE, member, NULL);
}

#include "worker/session-sockets.h"

#include "base/alloc.h"
#include "base/clock.h"

static KnownSocket *find(SessionSockets *sockets, const SessionAddress *address) {
    for (KnownSocket *k = sockets->known; k < sockets->known + ELEMENTS(sockets->known); k++)
        if (k->path && streq(k->session_id, address->session_id) && streq(k->org_id, address->org_id) &&
            streq(k->run_id, address->run_id))
            return k;
    return NULL;
}

static void clear(KnownSocket *k) {
    free(k->org_id);
    free(k->run_id);
    free(k->session_id);
    free(k->path);
    *k = (KnownSocket){ 0 };
}

const char *session_sockets_find(SessionSockets *sockets, const SessionAddress *address) {
    KnownSocket *k = find(sockets, address);
    if (!k)
        return NULL;
    k->used_usec = now_usec();
    return k->path;
}

void session_sockets_forget(SessionSockets *sockets, const SessionAddress *address) {
    KnownSocket *k = find(sockets, address);
    if (k)
        clear(k);
}

void session_sockets_add(SessionSockets *sockets, const SessionAddress *address, const char *path) {
    KnownSocket *oldest = sockets->known;

    session_sockets_forget(sockets, address);
    for (KnownSocket *k = sockets->known; k < sockets->known + ELEMENTS(sockets->known); k++)
        if (k->used_usec < oldest->used_usec)
            oldest = k;
    clear(oldest);
    *oldest = (KnownSocket){ xstrdup(address->org_id), xstrdup(address->run_id), xstrdup(address->session_id),
                             xstrdup(path), now_usec() };
}

void session_sockets_done(SessionSockets *sockets) {
    for (size_t i = 0; i < ELEMENTS(sockets->known); i++)
        clear(&sockets->known[i]);
}

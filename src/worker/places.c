#include "worker/places.h"

#include <sys/sysinfo.h>

/* While sessions keep an operation waiting, they are counted this often. */
#define RECOUNT_USEC (250 * USEC_PER_MSEC)

/* Operations and sessions together never have more than the slots. Unless the operator has set a number, they
 * are also no more than fit in 7/8 of the host's memory at the default memory limit. */
static uint64_t count_places(const Places *p) {
    uint64_t room = p->slots;
    struct sysinfo host;

    if (p->concurrency == 0 && p->memory_max_bytes > 0 && sysinfo(&host) == 0)
        room = min_u64(room, (uint64_t) host.totalram * host.mem_unit / 8 * 7 / p->memory_max_bytes);
    room = room > p->sessions ? room - p->sessions : 1;
    return p->concurrency > 0 ? min_u64(p->concurrency, room) : room;
}

static void update(Places *p) {
    p->queue->limits.running = p->slots == 0 || p->is_withdrawn ? 0 : count_places(p);
}

void places_set_host(Places *p, uint64_t slots, uint64_t memory_max_bytes) {
    p->slots = slots;
    p->memory_max_bytes = memory_max_bytes;
    update(p);
}

void places_add_session(Places *p) {
    p->sessions++;
    p->counted_usec = now_usec();
    update(p);
    places_recount(p); /* The last count may have had this session already. */
}

void places_take_counters(Places *p, const Json *counters, uint64_t asked_usec) {
    if (counters && asked_usec >= p->counted_usec) {
        p->sessions = json_u64_or(json_get(counters, "sessionsOpen"), 0);
        p->counted_usec = asked_usec;
        update(p);
    }
    p->recounted(p->context);
}

static void on_counters(int code, const Json *counters, UNUSED const Error *err, void *context) {
    Places *p = context;
    autoptr(registry_query) RegistryQuery *query = move_ptr(&p->query);

    places_take_counters(p, code < 0 ? NULL : counters, p->asked_usec);
}

static void ask_in(Places *p, uint64_t usec) {
    p->is_due = true;
    timer_set(&p->timer, usec);
}

static void ask(void *context) {
    Places *p = context;

    if (p->query) {
        ask_in(p, RECOUNT_USEC);
        return;
    }
    p->is_due = false;
    p->asked_usec = now_usec();
    if (registry_query_start(p->settings, p->event, QUESTION_COUNTERS, NULL, on_counters, p, &p->query,
                             NULL) < 0)
        places_take_counters(p, NULL, p->asked_usec);
}

void places_recount(Places *p) {
    if (!p->is_withdrawn)
        ask_in(p, 0);
}

void places_want_more(Places *p) {
    if (p->sessions > 0 && !p->is_due && !p->query && !p->is_withdrawn)
        ask_in(p, RECOUNT_USEC);
}

void places_start(Places *p) {
    p->timer = (Timer){ ask, p };
    p->sessions = p->settings->sessions;
    ask(p);
}

void places_withdraw(Places *p) {
    p->is_withdrawn = true;
    timer_done(&p->timer);
    registry_query_free(move_ptr(&p->query));
    if (p->queue)
        update(p);
}

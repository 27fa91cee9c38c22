#include "shared/store/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#define THREADS_MAX 4
#define PIECE_ITEMS 128

typedef struct Sharing {
    size_t count;
    PieceWork work;
    void *context;
    atomic_size_t next;
    atomic_int failure;
} Sharing;

static void note_failure(Sharing *s, int code) {
    if (code < 0)
        atomic_compare_exchange_strong(&s->failure, &(int){ 0 }, code);
}

/* Returns false once there is nothing more to do. */
static bool do_piece(Sharing *s) {
    size_t first = atomic_fetch_add(&s->next, PIECE_ITEMS);

    if (first >= s->count || s->failure < 0)
        return false;
    note_failure(s, s->work(s->context, first, min_u64(first + PIECE_ITEMS, s->count)));
    return true;
}

static void *do_pieces(void *sharing) {
    while (do_piece(sharing))
        continue;
    return NULL;
}

static size_t count_cpus(void) {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) < 0 ? 1 : (size_t) CPU_COUNT(&cpus);
}

int parallel_for(size_t count, PieceWork work, void *context, const Waiter *waiter) {
    Sharing s = { count, work, context };
    pthread_t helpers[THREADS_MAX];
    size_t wanted = min_u64(min_u64(THREADS_MAX, count_cpus()), count / PIECE_ITEMS), started = 0;

    /* If a thread cannot be started, the others do its share. */
    while (started + 1 < wanted && pthread_create(&helpers[started], NULL, do_pieces, &s) == 0)
        started++;
    do
        note_failure(&s, waiter_check(waiter));
    while (do_piece(&s));
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    return s.failure;
}

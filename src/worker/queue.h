/* Shares a number of places among organisations. Those that wait take turns, one ticket each, so a ticket at
 * the head of its line waits for at most one of every other organisation. Makes no system calls. */
#pragma once

#include <sys/queue.h>

#include "base/macro.h"

typedef struct Line Line;

typedef struct Ticket {
    void *holder;
    Line *line; /* NULL outside the queue */
    bool running;
    TAILQ_ENTRY(Ticket) entry;
} Ticket;

typedef struct QueueLimits {
    size_t running, running_per_org;
    size_t waiting, waiting_per_org;
} QueueLimits;

typedef struct Queue {
    QueueLimits limits;
    size_t running, waiting;
    TAILQ_HEAD(, Line) turns; /* the lines in which someone waits, next first */
    void *lines_by_org;
} Queue;

void queue_init(Queue *queue, QueueLimits limits);

/* Call queue_next() until it gives NULL after each change, before the next queue_enter().
 *
 * -EDQUOT if the organisation has its share waiting, -ENOSPC if the queue is full. So that a few floods
 * cannot shut everyone else out, a full queue makes room at the end of a longer line: that ticket is then out
 * of the queue, and in *ret_displaced. */
int queue_enter(Queue *queue, Ticket *ticket, const char *org, Ticket **ret_displaced);
/* The ticket that now has a place, or NULL. */
Ticket *queue_next(Queue *queue);
/* Gives up a place, or the wait for one. Does nothing for a ticket that is not in the queue. */
void queue_leave(Queue *queue, Ticket *ticket);

static inline bool queue_is_full(const Queue *queue) {
    return queue->running >= queue->limits.running && queue->waiting >= queue->limits.waiting;
}

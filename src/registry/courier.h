/* Sees to it that each record reaches the journal.
 *
 * journald acknowledges nothing, and may die with entries unread. So a record is put in the spool before it
 * is sent. Once a second the courier looks for the spool's records in the journal, removes those that it
 * finds, and sends the others again. It has a thread of its own, so that the registry never waits for
 * journald or for the journal's files. */
#pragma once

#include "registry/spool.h"
#include "shared/host/settings.h"

typedef struct Courier Courier;

int courier_start(const Settings *settings, Courier **ret, Error *err);
/* Allows a moment for the last records to be delivered. Accepts NULL. The process must exit soon after. */
void courier_stop(Courier *courier);

Spool *courier_spool(const Courier *courier);
/* Puts the entry in the spool. After success the courier waits until courier_send() has sent it, so that call
 * must follow soon. */
int courier_keep(Courier *courier, const JournalEntry *entry);
void courier_send(Courier *courier, const JournalEntry *entry);

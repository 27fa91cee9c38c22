/* journald's socket, spoken to without libsystemd, because sd_journal_send() waits for ever for a journald
 * that is hung, and reports success when none is running. The protocol is described at
 * https://systemd.io/JOURNAL_NATIVE_PROTOCOL/. */
#pragma once

#include "base/strv.h"

#define JOURNALD_SOCKET "/run/systemd/journal/socket"

/* Returns a descriptor. It stops working when the socket unit is stopped, so do not keep it for long. */
int journald_connect(const char *path);
/* Sends one entry, whose fields are NAME=VALUE. Returns -ETIMEDOUT if the socket has no room by the deadline,
 * which may be 0. Success does not mean that journald has read the entry, or that it ever will. */
int journald_send(int fd, const Strv *fields, uint64_t deadline_usec);
/* Waits until journald has dealt with all that any process sent before this call. Each of those entries is
 * then either in the journal or lost. */
int journald_catch_up(int fd, uint64_t deadline_usec);

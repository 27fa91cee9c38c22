/* Writes a folder of a run into one file, in the form that shared/sandbox-wire/parcel.h describes. */
#pragma once

#include "shared/store/run.h"

/* Returns the most that the parcel of these entries can take. */
uint64_t parcel_bytes(const Entries *entries);
/* The entries are those that run_select() gives for the folder, which is a selection. */
int parcel_write(const Run *run, const char *folder, Entries *entries, int fd, const Waiter *waiter,
                 Error *err);

/* A store with one run, "org/run", and the workspace of an operation on it. */
#pragma once

#include "base/fs.h"
#include "shared/store/save.h"
#include "shared/store/store.h"
#include "support.h"

extern Settings settings;
extern StoreRules rules;
extern int store_fd;
extern Error err;
extern const Waiter waiter; /* gives up where it would have to wait for a lock */

void open_store(void);
/* Saves what the test wrote below out/, and empties that. Both arguments may be NULL. */
int publish(const Strv *selections, const Checkout *checkout);
/* Copies the selections to out/, in place of what is there. */
int check_out(const Strv *selections, Checkout *ret);
/* Describes a tree as one line of text, in the form "path=content folder/ link>target ...". */
void assert_run_holds(const char *expected);
void write_link(const char *path, const char *target);

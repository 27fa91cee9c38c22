/* The commands that work on a session's live workspace, which is the current directory. archiver.h describes
 * them. Each returns a HANDLER_* status, and says on standard error why it failed. */
#pragma once

#include "inside/archiver/unpack.h"

int live_unpack(const char *folder, TreeLimits limits);
/* max_inline_bytes is 0 if the archive goes to standard output. */
int live_pack(const char *folder, uint64_t max_inline_bytes);
int live_list(const char *prefix, const char *after, uint64_t limit, bool with_details, bool with_totals);
int live_delete(const char *selection);

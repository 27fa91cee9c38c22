/* The record of an operation: what the journal keeps and the receipt signs. It holds no text that a caller's
 * code chose, and yet binds the whole result.
 *
 *   recordVersion, kind   1, and "operation" or "runDeletion"
 *   event                 the ledger event
 *   id, orgId, status...  the allowlisted fields, under the names that they have in the result
 *   denialCounts          {syscalls, egress}
 *   digests               for each other field, {"text" or "json": hash, "bytes"}, or the value itself if it
 *                         is null or empty. Fields that this version does not know share the digest "*". */
#pragma once

#include "base/json.h"

#define RECORD_VERSION 1
/* Of the compact form. journalctl hides a field of 4 KiB or more, its name included. */
#define RECORD_MAX_BYTES 4000

#define RECORD_KIND_OPERATION "operation"
#define RECORD_KIND_DELETION "runDeletion"
#define RECORD_UNKNOWN_FIELDS "*"

/* Depends on nothing but the result's values: not on its receipt, the order of its keys, or the spelling of
 * its numbers and strings. */
Json *record_from_result(const Json *result);
Json *record_of_deletion(const char *org_id, const char *run_id, bool deleted);
/* For the ledger of an API that refused a result: it names the fields that failed, and believes none. */
Json *record_of_rejection(const Json *findings);

/* A copy in which each number has the one spelling of the nearest double. Tools such as jq keep no more of a
 * number than that, so this is what survives them. */
Json *json_copy_normalized(const Json *json);
/* Appends the canonical form of such a copy. */
void json_format_normalized(const Json *json, Buf *out);

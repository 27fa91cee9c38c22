/* The record of an operation is what the journal keeps and the receipt signs. It holds no text that a
 * caller's code chose, and yet it binds the whole result. protocol/result-fields.h says how each field is
 * bound.
 *
 *   recordVersion, kind   1, and one of the RECORD_KIND names below
 *   event                 the ledger event
 *   id, orgId, status...  the COPIED fields, under the keys that they have in the result
 *   denialCounts          {syscalls, egress}
 *   digests               for each DIGESTED field, {"text" or "json": hash, "bytes"}, or the value itself
 *                         if it is null or empty
 *
 * Fields that are not in the table share the digest "*". */
#pragma once

#include "shared/protocol/result.h"

#define RECORD_VERSION 1
/* The limit is on the compact form. journalctl hides a field of 4 KiB or more, its name included. */
#define RECORD_MAX_BYTES 4000

#define RECORD_KIND_OPERATION "operation"
#define RECORD_KIND_OPENING "sessionOpening"
#define RECORD_KIND_STEP "sessionStep"
#define RECORD_KIND_SAVE "sessionSave"
#define RECORD_KIND_DELETION "runDeletion"
#define RECORD_KIND_ARTIFACT_DELETION "artifactDeletion"
#define RECORD_UNKNOWN_FIELDS "*"

/* The kind of the record that a result of each form gets. */
extern const char *const record_kinds[FORM_COUNT];

/* The form of result that this is the record of, or FORM_COUNT if it is the record of something else. */
ResultForm record_form(const Json *record);
/* Whether this is the record of a session's opening, step or save. */
bool record_is_chained(const Json *record);
/* The id of the session whose chain this record is in or closes, and its number there. Returns NULL for any
 * other record. ret_sequence may be NULL. */
const char *record_session(const Json *record, uint64_t *ret_sequence);
/* What the next record of a session's chain gives as `previous`: the hash of the canonical form. The record
 * must not be verbatim JSON. */
Hash record_hash(const Json *record);

/* The record depends only on the result's values. It does not depend on the receipt, the order of the keys,
 * or the spelling of numbers and strings. */
Json *record_from_result(const Json *result);
/* Gives the same record, written in compact form. */
char *record_text_from_result(const Json *result);

/* Builds the record that a verifier compares with the signed one, which it passes as the model. Each field is
 * copied or digested as the model has it, even a field that this version does not know. Only that choice
 * comes from the model. Every value comes from the result, so the two are equal only if the model covers it
 * all. */
Json *record_after_model(const Json *result, const Json *model);

/* The path is that of a file, or of a folder with its final slash, or NULL for the whole run. */
Json *record_of_deletion(const char *org_id, const char *run_id, const char *path, bool deleted);
/* This is for the ledger of an API that refused a result. It names the fields that failed, and repeats
 * nothing from the result. */
Json *record_of_rejection(const Json *findings);

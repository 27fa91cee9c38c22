/* What the files of the verifier share. Nothing outside this folder uses it. */
#pragma once

#include "shared/protocol/result.h"
#include "shared/verify/verify.h"

/* One run of the verifier over one result. */
typedef struct Check {
    const Json *document;
    Result result; /* the document as read: a field that is missing or of the wrong type is unknown here */
    const Expectations *expected; /* the common part of the next member */
    const SessionExpectations *session;
    Forms form;     /* the one bit for the form that is expected */
    bool is_record; /* The document is a record, and so lacks the fields that a record only digests. */
    bool ok;        /* The result claims success. */
    Json *findings;
} Check;

/* Both add a finding, unless that field has one already. The first takes a pointer to a member of c->result,
 * and the second takes the field's name. */
PRINTF(3, 4) void find_fault(const Check *c, const void *member, const char *format, ...);
PRINTF(3, 4) void find_fault_named(const Check *c, const char *field, const char *format, ...);

/* Starts a check. Returns false, with a finding, if the document is not of the expected form at all. The
 * caller owns c->findings either way. */
bool check_begin(const Json *document, const SessionExpectations *expected, Check *c);

void check_form(const Check *c);
void check_session(const Check *c);
void check_limits(const Check *c);
/* Runs those three, and the other checks of what a result claims that hold for every backend. */
void check_claims(const Check *c, const char *backend);
/* Adds the checks that only the production backend must pass. */
void check_production(const Check *c);

/* Gives the receipt's record if a trusted key signed it, and otherwise adds a finding. */
const Json *check_signature(const Check *c, const Json *receipt);
void check_receipt(const Check *c);

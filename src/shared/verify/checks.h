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
    Forms form; /* the one bit for the form that is expected */
    bool ok;    /* The result claims success. */
    Json *findings;
} Check;

/* Both add a finding, unless that field has one already. The first takes a pointer to a member of c->result,
 * and the second takes the field's name. */
PRINTF(3, 4) void find_fault(const Check *c, const void *member, const char *format, ...);
PRINTF(3, 4) void find_fault_named(const Check *c, const char *field, const char *format, ...);

void check_form(const Check *c);
void check_session(const Check *c);
void check_limits(const Check *c);
void check_receipt(const Check *c);
/* Runs those four, and the other checks that hold for every backend. The caller owns c->findings. */
void check_common(const Json *document, const SessionExpectations *session, const char *backend, Check *c);

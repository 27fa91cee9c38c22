/* Judges a result's evidence, and names each field that fails. This says nothing about success: a timeout
 * with sound evidence passes. Only a result that is ok must have every field filled in. */
#pragma once

#include "shared/evidence/key.h"
#include "shared/policy/policy.h"
#include "shared/protocol/result.h"

/* What the result is compared with. Each pointer may be NULL, which leaves its checks out. */
typedef struct Expectations {
    /* The dispatch as dispatch_parse() left it, even if that failed. Its arguments are not looked at. */
    const Dispatch *dispatch;
    /* The policy that was in force when the operation began. */
    const Policy *policy;
    /* Without keys the result is still compared with its receipt, which shows accidents but not forgery. */
    const Keyring *keys;
    /* The cutover gate must be GO. */
    bool production;
    /* A failure that arose where the registry could not be reached has no receipt. Set this to let such a
     * result through as the failure that it claims to be. It never applies to a result that is ok. */
    bool accept_unsigned_failure;
} Expectations;

/* Returns an array of {"field", "problem"}, which is empty if the evidence holds. A finding repeats no
 * unsigned text from the result, so it is safe in a log. The cost is one hash of the output and payload, and
 * one signature check. It takes a session's closing result, and refuses the other results of a session. */
Json *verify_result(const Json *result, const Expectations *expected);

/* What the result of a session's opening, of a step or of a save is compared with. Each pointer may be NULL.
 */
typedef struct SessionExpectations {
    Expectations common; /* Its dispatch is the one that opened the session. */
    ResultForm form;
    const char *org_id, *run_id, *session_id, *step_id;
    const Hash *request_hash;
} SessionExpectations;

/* Works like verify_result(), and accepts a result only of the form that is expected. */
Json *verify_session_result(const Json *result, const SessionExpectations *expected);

/* Gives one line, such as "limits.pidsMax is 65, where the policy grants 64; cleanup.quotaReleased is not
 * true". */
char *findings_to_text(const Json *findings);

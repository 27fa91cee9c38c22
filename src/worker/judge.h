/* Runs the verifier on every result. The policy and the registry's key are kept in memory, and are read again
 * only when a result names a different policy or key. */
#pragma once

#include "shared/protocol/result.h"
#include "shared/verify/verify.h"

typedef struct Judge {
    const Settings *settings;
    bool production;
    Keyring keys;

    bool has_policy_files; /* A pod has none, and trusts the limits that the receipt signs. */
    Policy *policy;        /* NULL while they do not load */
    Error policy_fault;
    uint64_t policy_changed_usec;
} Judge;

void judge_init(Judge *judge, const Settings *settings, bool production);
void judge_done(Judge *judge);

/* Returns what is wrong with the result, or NULL if its evidence holds. sent_usec is when the dispatch was
 * sent. The text is safe in a log. */
char *judge_result(Judge *judge, const Json *document, const Result *result, const Dispatch *dispatch,
                   uint64_t sent_usec);
/* The same, for a result that an open session gave. This fills in the common part of the expectations. */
char *judge_session_result(Judge *judge, const Json *document, const Result *result,
                           SessionExpectations expected);

/* The check of every result. The policy and the registry's key are kept in memory, and read again only when a
 * result names others. */
#pragma once

#include "shared/verify/verify.h"

typedef struct Judge {
    const Settings *settings;
    bool production;
    Keyring keys;

    bool has_policy_files; /* a pod has none, and then takes the limits on the receipt's word */
    Policy *policy;        /* NULL while they do not load */
    Error policy_fault;
    uint64_t policy_changed_usec;
} Judge;

void judge_init(Judge *judge, const Settings *settings, bool production);
void judge_done(Judge *judge);

/* What is wrong with the result of a dispatch that was sent at that time, or NULL. Safe in a log. */
char *judge_result(Judge *judge, const Json *result, const Dispatch *dispatch, uint64_t sent_usec);

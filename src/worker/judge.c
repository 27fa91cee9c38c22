#include "worker/judge.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "shared/evidence/receipt.h"
#include "worker/backend.h"

static const char *policy_hash(const Policy *policy) {
    return policy ? policy->hash.text : "";
}

static void load_policy(Judge *judge) {
    autoptr(policy) Policy *old = move_ptr(&judge->policy);

    (void) policy_load(judge->settings, &judge->policy, &judge->policy_fault);
    if (!streq(policy_hash(old), policy_hash(judge->policy)))
        judge->policy_changed_usec = now_usec();
}

/* Adds the registry's current key. An older key stays trusted, because results that it signed may be on their
 * way. */
static void load_key(Judge *judge) {
    autodone(keyring) Keyring found = { 0 };
    Error err;

    if (receipt_host_key(judge->settings->runtime_dir, &found, &err) < 0)
        log_warning("no receipt can be checked: %s", err.message);
    for (size_t i = 0; i < found.count; i++)
        if (!keyring_find(&judge->keys, public_key_id(&found.keys[i]).text))
            keyring_add(&judge->keys, &found.keys[i]);
}

void judge_init(Judge *judge, const Settings *settings, bool production) {
    *judge = (Judge){ settings, production, .has_policy_files = access(settings->policy_dir, F_OK) == 0 };
    if (judge->has_policy_files)
        load_policy(judge);
    else
        log_notice("%s is not there, so results are not compared with the policy", settings->policy_dir);
}

void judge_done(Judge *judge) {
    keyring_done(&judge->keys);
    if (judge->policy)
        policy_free(move_ptr(&judge->policy));
}

static void catch_up(Judge *judge, const Result *result) {
    const char *key_id = json_string(json_get(result->receipt, "keyId"));
    const char *hash = result->policy_hash;

    if (key_id && !keyring_find(&judge->keys, key_id))
        load_key(judge);
    if (hash && judge->has_policy_files && !streq(hash, policy_hash(judge->policy)))
        load_policy(judge);
}

static char *verify(const Judge *judge, const Json *document, const Result *result,
                    SessionExpectations *expected) {
    expected->common.keys = &judge->keys;
    expected->common.accept_unsigned_failure = true;

    autoptr(json) Json *findings = backend_verify(document, expected);
    if (findings->count > 0)
        return findings_to_text(findings);
    return result->reason == REASON_COUNT ? xstrdup("reason is not one that the worker knows") : NULL;
}

char *judge_result(Judge *judge, const Json *document, const Result *result, const Dispatch *dispatch,
                   uint64_t sent_usec) {
    bool ok = result->status == STATUS_OK;

    catch_up(judge, result);
    /* If the files changed while the operation ran, the policy that it began under may be gone. */
    bool superseded =
        !streq(result->policy_hash, policy_hash(judge->policy)) && judge->policy_changed_usec > sent_usec;
    if (ok && judge->has_policy_files && !judge->policy && !superseded)
        return xasprintf("the worker cannot load the policy: %s", judge->policy_fault.message);

    SessionExpectations expected = {
        { .dispatch = dispatch,
          .policy = superseded ? NULL : judge->policy,
          .production = judge->production && ok },
        ok && streq(dispatch->identity.op, SESSION_OP) ? FORM_OPENING : FORM_OPERATION,
    };
    return verify(judge, document, result, &expected);
}

/* A session keeps the policy that it opened under, which may have gone before this worker started. Its
 * opening was compared with that policy, and it runs no step under another. A save and a close run none of
 * the caller's code, so they are accepted whatever the gate says. */
char *judge_session_result(Judge *judge, const Json *document, const Result *result,
                           SessionExpectations expected) {
    catch_up(judge, result);
    expected.common = (Expectations){
        .policy = streq(result->policy_hash, policy_hash(judge->policy)) ? judge->policy : NULL,
        .production = judge->production && result->status == STATUS_OK && expected.form == FORM_STEP,
    };
    return verify(judge, document, result, &expected);
}

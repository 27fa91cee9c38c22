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

char *judge_result(Judge *judge, const Json *document, const Result *result, const Dispatch *dispatch,
                   uint64_t sent_usec) {
    const char *key_id = json_string(json_get(result->receipt, "keyId"));
    const char *hash = result->policy_hash;
    bool ok = result->status == STATUS_OK;

    if (key_id && !keyring_find(&judge->keys, key_id))
        load_key(judge);
    if (hash && judge->has_policy_files && !streq(hash, policy_hash(judge->policy)))
        load_policy(judge);

    /* If the files changed while the operation ran, the policy that it began under may be gone. */
    bool superseded = !streq(hash, policy_hash(judge->policy)) && judge->policy_changed_usec > sent_usec;
    if (ok && judge->has_policy_files && !judge->policy && !superseded)
        return xasprintf("the worker cannot load the policy: %s", judge->policy_fault.message);

    Expectations expected = {
        .dispatch = dispatch,
        .policy = superseded ? NULL : judge->policy,
        .keys = &judge->keys,
        .production = judge->production && ok,
        .accept_unsigned_failure = true,
    };
    autoptr(json) Json *findings = backend_verify(document, &expected);
    return findings->count > 0 ? findings_to_text(findings) : NULL;
}

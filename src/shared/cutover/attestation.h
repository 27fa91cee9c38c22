/* An attestation: {attestationVersion, keyId, signature, statement}. Its signer states that these approvals
 * were given, that CI passed, and that the smoke said GO, for one subject, until an expiry. */
#pragma once

#include "shared/cutover/rules.h"
#include "shared/cutover/utc.h"
#include "shared/evidence/key.h"

/* Version 1 named only the supervisor and the policy. It is still read, but it opens no gate. */
#define ATTESTATION_VERSION 2
#define ATTESTATION_MAX_BYTES (64 * KIB)

/* These two are in the configuration directory. */
#define ATTESTATION_FILE "cutover-attestation.json"
#define TRUSTED_KEYS_FILE "cutover-keys.pem"

/* How the signer learned the CI verdict. */
#define CI_SOURCE_API "api"
#define CI_SOURCE_FILE "file"

/* What runs on a host. A member that is not known is NULL or empty, and matches nothing. */
typedef struct Subject {
    const char *build_id, *commit, *manifest_hash;
    const Json *programs; /* as programs_hash() gives them */
    bool launchers;       /* whether the manifest allows them */
} Subject;

/* What an attestation is judged against. */
typedef struct Circumstances {
    const CutoverRules *rules;
    const Keyring *trusted;
    Subject subject;
    uint64_t now_sec;
} Circumstances;

#define REASON_COSIGN_PENDING "adr_cosign_pending"
#define REASON_CI_NOT_VERIFIED "ci_not_verified"
#define REASON_SMOKE_NOT_VERIFIED "host_smoke_not_verified"
#define REASON_RULES_INCOMPLETE "cutover_rules_incomplete"
#define REASON_LAUNCHERS_ALLOWED "launchers_allowed"

/* Objections are an array of {"reason", "detail"}. */
PRINTF(3, 4) void objection_add(Json *objections, const char *reason, const char *format, ...);

Json *attestation_sign(const SigningKey *key, const Json *statement);

/* Judges the text of an attestation, and adds each objection to it. With none, the gate is open. Returns the
 * statement if it is well formed and a trusted key signed it, and otherwise NULL. */
Json *attestation_judge(const char *data, size_t length, const Circumstances *circumstances,
                        Json *objections);

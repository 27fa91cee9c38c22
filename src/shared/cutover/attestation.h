/* An attestation: {attestationVersion, keyId, signature, statement}. Its signer states that these approvals
 * were given, that CI passed, and that the smoke said GO, for one build and one policy, until an expiry. */
#pragma once

#include "shared/evidence/key.h"

#define ATTESTATION_VERSION 1
#define ATTESTATION_PURPOSE "humanwork-sandbox cutover attestation v1"
#define ATTESTATION_MAX_BYTES (64 * KIB)
#define SECONDS_PER_DAY UINT64_C(86400)

/* What the shipped policy asks of an attestation. */
typedef struct CutoverRules {
    Json *document;
    uint64_t version;
    const char *decision; /* what the approvers approve */
    const Json *roles;    /* each must approve, and no approver may stand for two */
    const char *ci_provider;
    const Json *ci_checks;
    uint64_t max_validity_days;
} CutoverRules;

int cutover_rules_load(const char *policy_dir, CutoverRules *ret, Error *err);
void cutover_rules_done(CutoverRules *rules);

/* What an attestation is judged against. */
typedef struct Circumstances {
    const CutoverRules *rules;
    const Keyring *trusted;
    const Hash *build_id, *manifest_hash;
    uint64_t now_sec;
} Circumstances;

#define REASON_COSIGN_PENDING "adr_cosign_pending"

/* Objections are an array of {"reason", "detail"}. */
PRINTF(3, 4) void objection_add(Json *objections, const char *reason, const char *format, ...);

Json *attestation_sign(const SigningKey *key, const Json *statement);

/* Judges the text of an attestation, and adds each objection to it. With none, the gate is open. Returns the
 * statement if it is well formed and a trusted key signed it, and otherwise NULL. */
Json *attestation_judge(const char *data, size_t length, const Circumstances *circumstances,
                        Json *objections);

typedef struct TimeText {
    char text[32];
} TimeText;
/* "2030-01-31T12:00:00Z" */
TimeText format_utc(uint64_t seconds);

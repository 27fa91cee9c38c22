#include "shared/evidence/record.h"

#include <float.h>
#include <locale.h>

#include "base/alloc.h"
#include "shared/evidence/ledger.h"
#include "shared/protocol/result.h"

#define REJECTED_FIELDS_LISTED 64

/* Ids are of a fixed alphabet and come from the API. The rest is the supervisor's own. */
static const char *const copied_fields[] = {
    "schemaVersion",
    "id",
    "orgId",
    "runId",
    "correlationId",
    "op",
    "status",
    "reason",
    "eventType",
    "exitCode",
    "signal",
    "durationMs",
    "stdoutBytes",
    "stderrBytes",
    "stdioTruncated",
    "artifactsTotal",
    "usage",
    "limitsHit",
    "sandboxBackend",
    "supervisorVersion",
    "supervisorBuildId",
    "bwrapVersion",
    "bwrapPath",
    "capabilityShellHash",
    "operationManifestHash",
    "sandboxProfileHash",
    "seccompProfileHash",
    "requestHash",
    "requestedNetwork",
    "effectiveNetwork",
    "proxy",
    "limits",
    "enforcement",
    "landlock",
    "cleanup",
    "cutover",
    NULL,
};

static const char *const digested_fields[] = {
    "message", "stdout", "stderr", "stdoutBase64", "stderrBase64", "payload", "artifacts", "denials", NULL,
};

static bool is_normal(const Json *json) {
    if (json->type == JSON_NUMBER)
        return json->length <= DBL_DIG && strspn(json->text, "0123456789") == json->length;
    JSON_FOREACH (item, json)
        if (!is_normal(item))
            return false;
    return true;
}

static void normalize_number(Json *number) {
    /* A program that links the library may have chosen a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), previous = uselocale(plain);
    double value = strtod(number->text, NULL);
    value = value > DBL_MAX ? DBL_MAX : value < -DBL_MAX ? -DBL_MAX : value;
    free(number->text);
    number->text = xasprintf("%.17g", value == 0 ? 0.0 : value);
    number->length = strlen(number->text);
    uselocale(previous);
    freelocale(plain);
}

static void normalize(Json *json) {
    if (json->type == JSON_NUMBER && !is_normal(json))
        normalize_number(json);
    JSON_FOREACH (item, json)
        normalize(item);
}

Json *json_copy_normalized(const Json *json) {
    Json *copy = json_copy(json);
    normalize(copy);
    return copy;
}

void json_format_normalized(const Json *json, Buf *out) {
    autoptr(json) Json *copy = json && is_normal(json) ? NULL : json_copy_normalized(json);
    json_format(copy ? copy : json, JSON_CANONICAL, out);
}

static Json *digest_bytes(const char *form, const char *data, size_t length) {
    Json *digest = json_new_object();
    Hash hash = hash_bytes(data, length);

    json_set(digest, form, json_new_hash(&hash));
    json_set_u64(digest, "bytes", length);
    return digest;
}

/* A string is hashed as it stands, so that sha256sum of a program's output gives the same digits. */
static Json *digest_of(const Json *value) {
    if (value->type == JSON_STRING && value->length > 0)
        return digest_bytes("text", value->text, value->length);
    if (value->type != JSON_NUMBER && value->count == 0)
        return json_copy(value);

    autodone(buf) Buf text = { 0 };
    json_format_normalized(value, &text);
    return digest_bytes("json", text.data, text.length);
}

static void move_to_digest(Json *object, const char *key, Json *digests, const char *digest_name) {
    autoptr(json) Json *value = json_get(object, key) ? json_take(object, key) : NULL;
    if (value)
        json_set(digests, digest_name, digest_of(value));
}

static uint64_t sum_counts(const Json *denials) {
    uint64_t sum = 0;
    JSON_FOREACH (denial, denials)
        sum += min_u64(json_u64_or(json_get(denial, "count"), 0), UINT32_MAX);
    return sum;
}

static size_t compact_length(const Json *json) {
    autofree char *text = json_to_string(json, JSON_COMPACT);
    return strlen(text);
}

/* No result of a usual host comes near the limit, but one with very many block devices could. */
static void shrink_to_limit(Json *record, Json *digests) {
    while (compact_length(record) > RECORD_MAX_BYTES) {
        const char *largest = NULL;
        size_t largest_length = 0;

        for (const char *const *name = copied_fields; *name; name++) {
            size_t length = json_get(record, *name) ? compact_length(json_get(record, *name)) : 0;
            if (length > largest_length) {
                largest = *name;
                largest_length = length;
            }
        }
        if (!largest)
            return;
        move_to_digest(record, largest, digests, largest);
    }
}

static Json *record_new(const char *kind, const char *event) {
    Json *record = json_new_object();

    json_set_u64(record, "recordVersion", RECORD_VERSION);
    json_set_string(record, "kind", kind);
    json_set_string(record, "event", event);
    return record;
}

static void digest_unknown_fields(const Json *result, Json *digests) {
    autoptr(json) Json *unknown = json_new_array();
    autofree Json **members = json_is(result, JSON_OBJECT) ? json_sorted_members(result) : NULL;

    for (size_t i = 0; members && i < result->count; i++) {
        const char *key = members[i]->key;
        if (list_find(copied_fields, key) || list_find(digested_fields, key) || streq(key, "receipt"))
            continue;
        json_append(unknown, json_new_string(key));
        json_append(unknown, json_copy(members[i]));
    }
    if (unknown->count > 0)
        json_set(digests, RECORD_UNKNOWN_FIELDS, digest_of(unknown));
}

Json *record_from_result(const Json *result) {
    Json *record = record_new(RECORD_KIND_OPERATION, ledger_entry(result_status(result))->event);

    for (const char *const *name = copied_fields; *name; name++)
        if (json_get(result, *name))
            json_set(record, *name, json_copy_normalized(json_get(result, *name)));

    Json *counts = json_set_object(record, "denialCounts");
    json_set_u64(counts, "syscalls", sum_counts(json_find(result, "denials.syscalls")));
    json_set_u64(counts, "egress", sum_counts(json_find(result, "denials.egress")));

    Json *digests = json_set_object(record, "digests");
    for (const char *const *name = digested_fields; *name; name++)
        if (json_get(result, *name))
            json_set(digests, *name, digest_of(json_get(result, *name)));
    move_to_digest(json_get(record, "proxy"), "connections", digests, "proxy.connections");
    digest_unknown_fields(result, digests);

    shrink_to_limit(record, digests);
    return record;
}

Json *record_of_deletion(const char *org_id, const char *run_id, bool deleted) {
    Json *record = record_new(RECORD_KIND_DELETION, "sandbox_run.deleted");

    json_set_string(record, "orgId", org_id);
    json_set_string(record, "runId", run_id);
    json_set_bool(record, "deleted", deleted);
    return record;
}

Json *record_of_rejection(const Json *findings) {
    Json *record = record_new("rejection", ledger_entry(STATUS_ERROR)->event);
    Json *fields = json_set_array(record, "failedFields");

    JSON_FOREACH (finding, findings)
        if (fields->count < REJECTED_FIELDS_LISTED)
            json_append(fields, json_copy(json_get(finding, "field")));
    return record;
}

/* That each field is there and of its type, and that there are no others. */

#include "base/alloc.h"
#include "shared/protocol/names.h"
#include "shared/protocol/result.h"
#include "shared/verify/checks.h"

typedef enum Kind {
    KIND_BOOL,
    KIND_COUNT,
    KIND_TEXT,
    KIND_NAME,
    KIND_ID,
    KIND_HASH,
    KIND_OPERATION,
    KIND_NETWORK,
    KIND_ARRAY,
    KIND_OBJECT,
    KIND_CLOSED, /* an object that has the members listed here and no others */
} Kind;

typedef enum Presence {
    ALWAYS,
    IF_OK, /* else it may be null */
    MAYBE,
} Presence;

typedef struct Rule {
    const char *parent, *key;
    Kind kind;
    Presence presence;
} Rule;

static const Rule rules[] = {
    { NULL, "schemaVersion", KIND_COUNT, ALWAYS },
    { NULL, "id", KIND_ID, IF_OK },
    { NULL, "orgId", KIND_ID, IF_OK },
    { NULL, "runId", KIND_ID, IF_OK },
    { NULL, "correlationId", KIND_ID, IF_OK },
    { NULL, "op", KIND_OPERATION, IF_OK },
    { NULL, "status", KIND_NAME, ALWAYS },
    { NULL, "reason", KIND_NAME, MAYBE },
    { NULL, "message", KIND_TEXT, MAYBE },
    { NULL, "eventType", KIND_NAME, ALWAYS },
    { NULL, "exitCode", KIND_COUNT, MAYBE },
    { NULL, "signal", KIND_COUNT, MAYBE },
    { NULL, "durationMs", KIND_COUNT, IF_OK },
    { NULL, "stdout", KIND_TEXT, ALWAYS },
    { NULL, "stderr", KIND_TEXT, ALWAYS },
    { NULL, "stdoutBase64", KIND_TEXT, MAYBE },
    { NULL, "stderrBase64", KIND_TEXT, MAYBE },
    { NULL, "stdoutBytes", KIND_COUNT, ALWAYS },
    { NULL, "stderrBytes", KIND_COUNT, ALWAYS },
    { NULL, "stdioTruncated", KIND_BOOL, ALWAYS },
    { NULL, "payload", KIND_OBJECT, MAYBE },
    { NULL, "artifacts", KIND_ARRAY, ALWAYS },
    { NULL, "artifactsTotal", KIND_COUNT, ALWAYS },
    { NULL, "usage", KIND_OBJECT, IF_OK },
    { NULL, "limitsHit", KIND_ARRAY, ALWAYS },
    { NULL, "denials", KIND_CLOSED, ALWAYS },
    { "denials", "syscalls", KIND_ARRAY, ALWAYS },
    { "denials", "egress", KIND_ARRAY, ALWAYS },
    { NULL, "sandboxBackend", KIND_NAME, IF_OK },
    { NULL, "supervisorVersion", KIND_NAME, IF_OK },
    { NULL, "supervisorBuildId", KIND_HASH, IF_OK },
    { NULL, "bwrapVersion", KIND_NAME, IF_OK },
    { NULL, "bwrapPath", KIND_NAME, IF_OK },
    { NULL, "capabilityShellHash", KIND_HASH, IF_OK },
    { NULL, "operationManifestHash", KIND_HASH, IF_OK },
    { NULL, "sandboxProfileHash", KIND_HASH, IF_OK },
    { NULL, "seccompProfileHash", KIND_HASH, IF_OK },
    { NULL, "requestHash", KIND_HASH, IF_OK },
    { NULL, "requestedNetwork", KIND_NETWORK, IF_OK },
    { NULL, "effectiveNetwork", KIND_NETWORK, IF_OK },
    { NULL, "proxy", KIND_OBJECT, MAYBE },
    { NULL, "limits", KIND_CLOSED, IF_OK },
    { "limits", "timeoutMs", KIND_COUNT, IF_OK },
    { "limits", "stdioMaxBytes", KIND_COUNT, IF_OK },
    { "limits", "pidsMax", KIND_COUNT, MAYBE },
    { "limits", "memoryMaxBytes", KIND_COUNT, MAYBE },
    { "limits", "cpuMax", KIND_NAME, MAYBE },
    { "limits", "ioMax", KIND_ARRAY, MAYBE },
    { "limits", "workspaceMaxBytes", KIND_COUNT, MAYBE },
    { "limits", "workspaceOutputMaxBytes", KIND_COUNT, MAYBE },
    { "limits", "workspaceLogsMaxBytes", KIND_COUNT, MAYBE },
    { NULL, "enforcement", KIND_OBJECT, IF_OK },
    { NULL, "landlock", KIND_CLOSED, ALWAYS },
    { "landlock", "available", KIND_BOOL, IF_OK },
    { "landlock", "enabled", KIND_BOOL, ALWAYS },
    { "landlock", "abi", KIND_COUNT, MAYBE },
    { "landlock", "rulesetApplied", KIND_BOOL, ALWAYS },
    { "landlock", "reason", KIND_NAME, MAYBE },
    { NULL, "cleanup", KIND_CLOSED, ALWAYS },
    { "cleanup", "processTreeReaped", KIND_BOOL, ALWAYS },
    { "cleanup", "cgroupKilled", KIND_BOOL, MAYBE },
    { "cleanup", "cgroupRemoved", KIND_BOOL, MAYBE },
    { "cleanup", "workspaceTornDown", KIND_BOOL, ALWAYS },
    { "cleanup", "quotaReleased", KIND_BOOL, MAYBE },
    { NULL, "cutover", KIND_CLOSED, IF_OK },
    { "cutover", "status", KIND_NAME, ALWAYS },
    { "cutover", "reasons", KIND_ARRAY, ALWAYS },
    { NULL, "receipt", KIND_OBJECT, MAYBE },
};

/* NULL if the value is of its kind, else what it should have been. */
static const char *kind_fault(const Json *value, Kind kind) {
    const char *name = json_string(value) && strlen(value->text) == value->length ? value->text : NULL;
    uint64_t count;

    switch (kind) {
    case KIND_BOOL:
        return value->type == JSON_BOOL ? NULL : "true or false";
    case KIND_COUNT:
        return json_to_u64(value, &count) >= 0 ? NULL : "a whole number";
    case KIND_TEXT:
        return value->type == JSON_STRING ? NULL : "a string";
    case KIND_NAME:
        return name && *name ? NULL : "a string with something in it";
    case KIND_ID:
        return id_is_valid(name) ? NULL : "an id";
    case KIND_HASH:
        return name && hash_is_valid(name) ? NULL : "sha256: and 64 lowercase hex digits";
    case KIND_OPERATION:
        return list_find(operation_names, name) ? NULL : "the name of an operation";
    case KIND_NETWORK:
        return list_find(network_names, name) ? NULL : "off or proxy-only";
    case KIND_ARRAY:
        return value->type == JSON_ARRAY ? NULL : "an array";
    default:
        return value->type == JSON_OBJECT ? NULL : "an object";
    }
}

static bool has_rule(const char *parent, const char *key) {
    for (const Rule *rule = rules; rule < rules + ELEMENTS(rules); rule++)
        if (streq(rule->key, key) && (parent ? streq(rule->parent, parent) : !rule->parent))
            return true;
    return false;
}

/* The stranger's name stays out of the finding: it could be any text. */
static void check_closed(const Check *c, const Json *object, const char *name) {
    JSON_FOREACH (member, object)
        if (!has_rule(name, member->key))
            finding_add(c->findings, name ? name : "result", "has a field that the protocol does not define");
}

static void check_rule(const Check *c, const Rule *rule) {
    const Json *parent = rule->parent ? json_get(c->result, rule->parent) : c->result;
    if (!json_is(parent, JSON_OBJECT))
        return;

    autofree char *field = rule->parent ? xasprintf("%s.%s", rule->parent, rule->key) : xstrdup(rule->key);
    const Json *value = json_get(parent, rule->key);

    if (!value)
        finding_add(c->findings, field, "is missing");
    else if (value->type == JSON_NULL) {
        if (rule->presence == ALWAYS || (rule->presence == IF_OK && c->ok))
            finding_add(c->findings, field, "is null");
    } else if (kind_fault(value, rule->kind))
        finding_add(c->findings, field, "is not %s", kind_fault(value, rule->kind));
    else if (rule->kind == KIND_CLOSED)
        check_closed(c, value, rule->key);
}

void check_form(const Check *c) {
    for (size_t i = 0; i < ELEMENTS(rules); i++)
        check_rule(c, &rules[i]);
    check_closed(c, c->result, NULL);

    if (json_u64_or(field_of(c, "schemaVersion"), 0) != RESULT_SCHEMA_VERSION)
        finding_add(c->findings, "schemaVersion", "is not %d", RESULT_SCHEMA_VERSION);
    if (!streq(string_of(c, "eventType"), "sandbox.exec.finished"))
        finding_add(c->findings, "eventType", "is not sandbox.exec.finished");
}

bool is_limit_name(const char *key) {
    return has_rule("limits", key);
}

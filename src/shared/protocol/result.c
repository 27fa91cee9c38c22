#include "shared/protocol/result.h"

#include "base/alloc.h"
#include "base/text.h"

#define set_nulls(object, ...) set_null_list(object, (const char *const[]){ __VA_ARGS__, NULL })

static void set_null_list(Json *object, const char *const *keys) {
    for (; *keys; keys++)
        json_set_null(object, *keys);
}

static void add_outputs(Json *result) {
    json_set_string(result, "stdout", "");
    json_set_string(result, "stderr", "");
    set_nulls(result, "stdoutBase64", "stderrBase64");
    json_set_u64(result, "stdoutBytes", 0);
    json_set_u64(result, "stderrBytes", 0);
    json_set_bool(result, "stdioTruncated", false);
    json_set_null(result, "payload");
    json_set_array(result, "artifacts");
    json_set_u64(result, "artifactsTotal", 0);
    json_set_null(result, "usage");
    json_set_array(result, "limitsHit");

    Json *denials = json_set_object(result, "denials");
    json_set_array(denials, "syscalls");
    json_set_array(denials, "egress");
}

static void add_evidence(Json *result, const Identity *identity, bool nothing_left) {
    set_nulls(result, "sandboxBackend", "supervisorVersion", "supervisorBuildId", "bwrapVersion", "bwrapPath",
              "capabilityShellHash", "operationManifestHash", "sandboxProfileHash", "seccompProfileHash",
              "requestHash");
    json_set_string(result, "requestedNetwork", identity->network);
    set_nulls(result, "effectiveNetwork", "proxy", "limits", "enforcement");

    Json *landlock = json_set_object(result, "landlock");
    json_set_null(landlock, "available");
    json_set_bool(landlock, "enabled", false);
    json_set_null(landlock, "abi");
    json_set_bool(landlock, "rulesetApplied", false);
    json_set_string(landlock, "reason", "not_started");

    Json *cleanup = json_set_object(result, "cleanup");
    json_set_bool(cleanup, "processTreeReaped", nothing_left);
    json_set_bool(cleanup, "cgroupKilled", false);
    json_set_bool(cleanup, "cgroupRemoved", nothing_left);
    json_set_bool(cleanup, "workspaceTornDown", nothing_left);
    json_set_bool(cleanup, "quotaReleased", nothing_left);

    set_nulls(result, "cutover", "receipt");
}

Json *result_new(const Identity *identity, Reason reason, const char *message) {
    static const Identity unknown = { 0 };
    Json *result = json_new_object();

    identity = identity ? identity : &unknown;
    json_set_u64(result, "schemaVersion", RESULT_SCHEMA_VERSION);
    json_set_string(result, "id", identity->id);
    json_set_string(result, "orgId", identity->org_id);
    json_set_string(result, "runId", identity->run_id);
    json_set_string(result, "correlationId", identity->correlation_id);
    json_set_string(result, "op", identity->op);
    result_set_outcome(result, reason, message);
    json_set_string(result, "eventType", "sandbox.exec.finished");
    set_nulls(result, "exitCode", "signal", "durationMs");
    add_outputs(result);
    add_evidence(result, identity, reason != REASON_SUPERVISOR_LOST);
    return result;
}

void result_set_outcome(Json *result, Reason reason, const char *message) {
    json_set_string(result, "status", status_name(reason_status(reason)));
    json_set_string(result, "reason", reason_name(reason));
    json_set_string(result, "message", message);
}

Status result_status(const Json *result) {
    return status_from_name(json_string(json_get(result, "status")));
}

void result_stream_bytes(const Json *result, const char *stream, Buf *out) {
    autofree char *key = xasprintf("%sBase64", stream);
    const Json *exact = json_get(result, key), *text = json_get(result, stream);

    if (json_string(exact) && base64_decode(exact->text, exact->length, out) >= 0)
        return;
    if (json_string(text))
        buf_append(out, text->text, text->length);
}

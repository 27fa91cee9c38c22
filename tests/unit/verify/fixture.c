#include "fixture.h"

static const char evidence[] =
    "{'exitCode':0,'durationMs':1,'usage':{},'sandboxBackend':'linux-bwrap-supervisor','supervisorVersion':'"
    "1',"
    "'supervisorBuildId':" HASH ",'bwrapVersion':'1','bwrapPath':'/usr/bin/bwrap','capabilityShellHash':" HASH
    ",'sandboxProfileHash':" HASH ",'seccompProfileHash':" HASH ",'effectiveNetwork':'off',"
    "'limits':{'timeoutMs':5000,'stdioMaxBytes':262144,'pidsMax':64,'memoryMaxBytes':536870912,"
    "'cpuMax':'50000 100000','ioMax':[" DEVICE(
        "10485760") "],'workspaceMaxBytes':1073741824,"
                    "'workspaceOutputMaxBytes':268435456,'workspaceLogsMaxBytes':67108864},"
                    "'landlock':{'available':true,'enabled':true,'abi':4,'rulesetApplied':true,'reason':null}"
                    ","
                    "'cutover':{'status':'GO','reasons':[]}}";

Policy *shipped_policy(void) {
    Settings settings = { .config_dir = (char *) test_dir(),
                          .policy_dir = SOURCE_DIR "/policy",
                          .executable_dir = BINARY_DIR "/bin" };
    Policy *policy;
    Error err;

    cr_assert_eq(policy_load(&settings, &policy, &err), 0, "%s", err.message);
    return policy;
}

Json *sound_result_new(const Dispatch *dispatch, const Policy *policy) {
    autoptr(json) Json *fields = test_json(evidence);
    Json *result = result_new(&dispatch->identity, REASON_NONE, NULL);

    JSON_FOREACH (field, fields)
        json_set(result, field->key, json_copy(field));
    json_set(result, "requestHash", json_new_hash(&dispatch->hash));
    json_set(result, "operationManifestHash", json_new_hash(&policy->hash));
    Json *enforcement = json_set_object(result, "enforcement");
    JSON_FOREACH (limit, json_get(result, "limits"))
        json_set_string(enforcement, limit->key, "mechanism");
    return result;
}

Json *changed(const Json *result, const char *field, const char *value) {
    Json *copy = json_copy(result);
    const char *dot = strchr(field, '.');
    autofree char *parent = dot ? xmemdup0(field, (size_t) (dot - field)) : NULL;
    Json *object = dot ? json_get(copy, parent) : copy;

    if (value)
        json_set(object, dot ? dot + 1 : field, test_json(value));
    else
        json_free(json_take(object, dot ? dot + 1 : field));
    return copy;
}

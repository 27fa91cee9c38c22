#include "sandboxctl/advice.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "protocol/result.h"

#define NAMED_MAX 6

static char *name_some(const Json *denials, const char *key) {
    autodone(strv) Strv names = { 0 };

    JSON_FOREACH (denial, denials) {
        const char *name = json_string(json_get(denial, key)), *why = json_string(json_get(denial, "reason"));
        uint64_t count = json_u64_or(json_get(denial, "count"), 1);
        if (names.count == NAMED_MAX) {
            strv_addf(&names, "and %zu more", denials->count - NAMED_MAX);
            break;
        }
        if (why || count == 1)
            strv_addf(&names, "%s%s%s%s", name ? name : "?", why ? " (" : "", why ? why : "", why ? ")" : "");
        else
            strv_addf(&names, "%s (%" PRIu64 " times)", name ? name : "?", count);
    }
    return names.count > 0 ? strv_join(&names, ", ") : NULL;
}

/* The limits that end an operation are in its message already. */
static void print_limit(const Json *result, const char *limit) {
    if (streq(limit, "pidsMax"))
        log_notice("the sandbox reached its limit of %" PRIu64
                   " processes and threads; limits.pidsMax in the runtime's "
                   "file or in operation-manifest.json sets it",
                   json_u64_or(json_find(result, "limits.pidsMax"), 0));
    else if (streq(limit, "cpuMax"))
        log_notice(
            "the sandbox was held to its share of the CPU; limits.cpuPercent in the runtime's file or in "
            "operation-manifest.json sets it");
}

void advice_print(const Json *result) {
    autofree char *calls = name_some(json_find(result, "denials.syscalls"), "name");
    autofree char *hosts = name_some(json_find(result, "denials.egress"), "host");

    if (result_status(result) != STATUS_OK) {
        const char *reason = json_string(json_get(result, "reason")),
                   *message = json_string(json_get(result, "message"));
        log_error("%s: %s", reason ? reason : "failed", message ? message : "");
    } else if (json_is(json_get(result, "signal"), JSON_NUMBER))
        log_error("%s", json_string(json_get(result, "message")));

    JSON_FOREACH (limit, json_get(result, "limitsHit"))
        print_limit(result, json_string(limit));
    if (calls)
        log_notice(
            "seccomp refused %s; seccomp/exec-argv-allowlist.json in the policy lists what may be called",
            calls);
    if (hosts)
        log_notice("the proxy refused %s; egress in operation-manifest.json lists what may be reached",
                   hosts);
}

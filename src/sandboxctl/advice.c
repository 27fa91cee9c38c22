#include "sandboxctl/advice.h"

#include <inttypes.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "shared/protocol/result.h"

#define NAMED_MAX 6

/* How shells, env, xargs and the loader report a program that they could not start. */
enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
};

/* Returns the names of the first few denials that have this reason, or NULL if there are none. A reason of
 * NULL matches every denial. */
static char *name_some(const Json *denials, const char *reason) {
    autodone(strv) Strv names = { 0 };
    size_t more = 0;

    JSON_FOREACH (denial, denials) {
        const char *name = json_string(json_get(denial, "name")),
                   *why = json_string(json_get(denial, "reason"));
        uint64_t count = json_u64_or(json_get(denial, "count"), 1);

        if (!name || (reason && !streq(why, reason)))
            continue;
        if (names.count == NAMED_MAX)
            more++;
        else if (count == 1)
            strv_add(&names, name);
        else
            strv_addf(&names, "%s (%" PRIu64 " times)", name, count);
    }
    if (more > 0)
        strv_addf(&names, "and %zu more", more);
    return names.count > 0 ? strv_join(&names, ", ") : NULL;
}

static const char *egress_cure(const char *reason) {
    static const struct {
        const char *reason, *cure;
    } cures[] = {
        { "host_not_allowed", "egress.allow in operation-manifest.json lists what may be reached" },
        { "port_not_allowed", "egress.allow in operation-manifest.json lists the ports of each host" },
        { "private_address", "egress.privateRanges in operation-manifest.json opens a private range" },
        { "connection_limit", "egress.maxConnections in operation-manifest.json sets the limit" },
        { "byte_limit", "egress.maxBytes in operation-manifest.json sets the limit" },
    };
    for (size_t i = 0; i < ELEMENTS(cures); i++)
        if (streq(reason, cures[i].reason))
            return cures[i].cure;
    return "no policy opens such an address";
}

void advice_print_refusals(const Json *result) {
    autofree char *calls = name_some(json_find(result, "denials.syscalls"), NULL);
    const Json *egress = json_find(result, "denials.egress");
    autodone(strv) Strv reasons = { 0 };

    if (calls)
        log_notice(
            "seccomp refused %s; seccomp/exec-argv-allowlist.json in the policy lists what may be called",
            calls);

    JSON_FOREACH (denial, egress)
        if (json_string(json_get(denial, "reason")))
            strv_add_unique(&reasons, json_string(json_get(denial, "reason")));
    STRV_FOREACH (reason, &reasons) {
        autofree char *hosts = name_some(egress, reason);
        if (hosts)
            log_notice("the proxy refused %s as %s; %s", hosts, reason, egress_cure(reason));
    }
}

/* Says where a limit is set. limit is its name in the result, which can differ from its name in the
 * policy. */
static void print_limit(const Json *result, const char *limit) {
    static const char where[] = "in the runtime's file or in operation-manifest.json sets it";
    uint64_t peak = json_u64_or(json_find(result, "usage.memoryPeakBytes"), 0);

    if (streq(limit, "pidsMax"))
        log_notice("the sandbox reached its limit of %" PRIu64 " processes and threads; limits.pidsMax %s",
                   json_u64_or(json_find(result, "limits.pidsMax"), 0), where);
    else if (streq(limit, "cpuMax"))
        log_notice("the sandbox was held to its share of the CPU; limits.cpuPercent %s", where);
    else if (streq(limit, "memoryMaxBytes") && peak > 0)
        log_notice("it used %s at its peak; limits.memoryMaxBytes %s", format_bytes(peak).text, where);
    else if (startswith(limit, "workspace"))
        log_notice("workspace in operation-manifest.json sets the caps");
}

/* The sandbox cannot tell that a program was looked for and not found, so this only says what the exit status
 * means by convention. */
static void print_exit_code(uint64_t code) {
    if (code == EXIT_NOT_FOUND)
        log_notice(
            "status 127 usually means that a program was not found. A sandbox holds only the runtimes "
            "that were asked for: --allow NAME adds one, and `sandboxctl runtimes` lists or drafts them");
    else if (code == EXIT_NOT_EXECUTABLE)
        log_notice("status 126 usually means that a file could not be executed. One in the workspace needs "
                   "its executable bit, and a runtime that has workspaceExecutable, such as --allow exec");
}

/* Explains signals that suggest a limit which the sandbox does not report in limitsHit. */
static void print_signal(const Json *result) {
    uint64_t number = json_u64_or(json_get(result, "signal"), 0);
    uint64_t peak = json_u64_or(json_find(result, "usage.memoryPeakBytes"), 0);

    if (number == SIGXFSZ)
        log_notice("no file can be larger than %s; workspace.maxBytes in operation-manifest.json sets that",
                   format_bytes(json_u64_or(json_find(result, "limits.workspaceMaxBytes"), 0)).text);
    else if (number == SIGABRT &&
             peak > json_u64_or(json_find(result, "limits.memoryMaxBytes"), UINT64_MAX) / 2)
        /* Interpreters size their heaps by the memory limit, and abort when the heap is full. */
        print_limit(result, "memoryMaxBytes");
}

void advice_print(const Json *result) {
    const char *reason = json_string(json_get(result, "reason")),
               *message = json_string(json_get(result, "message"));

    if (result_status(result) != STATUS_OK)
        log_error("%s: %s", reason ? reason : "failed", message ? message : "");
    else if (message && json_is(json_get(result, "signal"), JSON_NUMBER))
        log_error("%s", message);
    else
        print_exit_code(json_u64_or(json_get(result, "exitCode"), 0));

    if (result_status(result) == STATUS_OK)
        print_signal(result);
    JSON_FOREACH (limit, json_get(result, "limitsHit"))
        print_limit(result, json_string(limit) ? limit->text : "");
    advice_print_refusals(result);
}

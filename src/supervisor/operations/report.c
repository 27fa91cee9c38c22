/* Writes the result. All of its evidence comes from the supervisor's own hashes, from sandbox-init and from
 * the kernel; what the program and the handlers produced goes only into stdout, stderr, payload and
 * artifacts. */
#include <signal.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "shared/cutover/gate.h"
#include "shared/protocol/result.h"
#include "supervisor/operations/operation.h"

const Hash *report_manifest_hash(const Supervisor *s) {
    static const Hash unknown = { "" };
    return s->policy ? &s->policy->hash : &unknown;
}

void report_build(const Supervisor *s, const Sandbox *box, Json *object) {
    json_set_string(object, "sandboxBackend", backend_name);
    json_set_string(object, "supervisorVersion", PROJECT_VERSION);
    json_set(object, "supervisorBuildId", json_new_hash(&s->build_id));
    json_set(object, "operationManifestHash", json_new_hash(report_manifest_hash(s)));
    if (!box)
        return;

    json_set_string(object, "bwrapVersion", box->bwrap_version);
    json_set_string(object, "bwrapPath", s->settings.bwrap);
    json_set(object, "capabilityShellHash",
             json_new_hash(blueprint_program_hash(box->blueprint, INSIDE_SHELL)));
    json_set(object, "sandboxProfileHash", json_new_hash(&box->blueprint->plan.hash));
    json_set(object, "seccompProfileHash", json_new_hash(&box->blueprint->facts.seccomp_hash));
}

static char *describe_success(const Operation *op) {
    int status = op->box->last_report.wait_status;

    if (op->dispatch.shape.kind != OP_EXEC_ARGV)
        return xstrdup("the operation succeeded");
    if (WIFEXITED(status))
        return xasprintf("the program exited with code %d", WEXITSTATUS(status));
    const char *name = sigabbrev_np(WTERMSIG(status));
    return name ? xasprintf("the program was ended by SIG%s", name)
                : xasprintf("the program was ended by signal %d", WTERMSIG(status));
}

static void report_ending(const Sandbox *box, Json *result) {
    const Message *last = &box->last_report;

    if (box->has_exited && WIFEXITED(last->wait_status))
        json_set_u64(result, "exitCode", (uint64_t) WEXITSTATUS(last->wait_status));
    else if (box->has_exited)
        json_set_u64(result, "signal", (uint64_t) WTERMSIG(last->wait_status));

    for (size_t i = 0; i < min_u64(last->refusal_count, REFUSALS_MAX); i++) {
        autofree char *name = filter_syscall_name(last->refusals[i].number);
        Json *denial = json_append(json_find(result, "denials.syscalls"), json_new_object());
        json_set_string(denial, "name", name);
        json_set_u64(denial, "count", last->refusals[i].count);
    }
}

static void report_landlock(int abi, Json *landlock) {
    json_set_bool(landlock, "available", abi > 0);
    json_set_bool(landlock, "enabled", abi > 0);
    json_set(landlock, "abi", abi > 0 ? json_new_i64(abi) : json_new_null());
    json_set_bool(landlock, "rulesetApplied", abi > 0);
    json_set_string(landlock, "reason", abi > 0 ? NULL : "kernel_unsupported");
}

static void report_limits(const Operation *op, Json *result) {
    Json *limits = json_set_object(result, "limits"), *enforcement = json_set_object(result, "enforcement");

    json_set_u64(limits, "timeoutMs", op->timeout_ms);
    json_set_u64(limits, "stdioMaxBytes", op->capture.cap);
    json_set_string(enforcement, "timeoutMs", "supervisor");
    json_set_string(enforcement, "stdioMaxBytes", "supervisor");
    JSON_FOREACH (limit, op->box->limits) {
        json_set(limits, limit->key, json_copy(limit));
        json_set(enforcement, limit->key, json_copy(json_get(op->box->enforcement, limit->key)));
    }
}

static void set_measure(Json *object, const char *key, uint64_t value, uint64_t unit) {
    json_set(object, key, value == NOT_MEASURED ? json_new_null() : json_new_u64(value / unit));
}

static void report_usage(const Usage *usage, Json *object) {
    set_measure(object, "cpuMs", usage->cpu_usec, USEC_PER_MSEC);
    set_measure(object, "memoryPeakBytes", usage->memory_peak_bytes, 1);
    set_measure(object, "pidsPeak", usage->pids_peak, 1);
    set_measure(object, "ioReadBytes", usage->io_read_bytes, 1);
    set_measure(object, "ioWriteBytes", usage->io_write_bytes, 1);
}

static void report_cleanup(const Cleanup *c, Json *cleanup) {
    json_set_bool(cleanup, "processTreeReaped", c->process_tree_reaped);
    json_set_bool(cleanup, "cgroupKilled", c->cgroup_killed);
    json_set_bool(cleanup, "cgroupRemoved", c->cgroup_removed);
    json_set_bool(cleanup, "workspaceTornDown", c->workspace_torn_down);
    json_set_bool(cleanup, "quotaReleased", c->quota_released);
}

static void report_sandbox(const Operation *op, Json *result) {
    const Sandbox *box = op->box;

    report_cleanup(&box->cleanup, json_get(result, "cleanup"));
    if (box->is_ready)
        report_landlock(box->landlock_abi, json_get(result, "landlock"));
    if (op->started_usec == 0)
        return;

    json_set_string(result, "effectiveNetwork", network_names[box->blueprint->plan.network]);
    networking_report(box->networking, result);
    report_ending(box, result);
    if (box->limits)
        report_limits(op, result);
    if (box->has_usage)
        report_usage(&box->usage, json_set_object(result, "usage"));
}

/* Returns how many there are, listed or not. */
static uint64_t list_artifacts(const Entries *entries, bool skipped, Json *list) {
    uint64_t count = 0;

    for (size_t i = 0; i < entries->count; i++) {
        const Entry *entry = &entries->items[i];
        if (skipped ? !entry->skipped : entry->skipped || entry->is_dir)
            continue;
        count++;
        if (list->count >= ARTIFACTS_LISTED)
            continue;

        Json *item = json_append(list, json_new_object());
        if (skipped) {
            autofree char *path = text_printable(entry->path, KIB);
            json_set_string(item, "path", path);
            json_set_string(item, "skipped", entry->skipped);
        } else {
            json_set_string(item, "path", entry->path);
            json_set_u64(item, "bytes", entry->bytes);
            json_set_string(item, "sha256", hash_hex(&entry->hash));
        }
    }
    return count;
}

static void report_artifacts(const Operation *op, Json *result) {
    Json *list = json_get(result, "artifacts");
    uint64_t total = 0;

    /* What was skipped comes first, since only this list tells of it. */
    for (int skipped = 1; skipped >= 0; skipped--) {
        total += op->outputs_saved ? list_artifacts(&op->outputs.entries, skipped, list) : 0;
        total += op->logs_saved ? list_artifacts(&op->logs.entries, skipped, list) : 0;
    }
    json_set_u64(result, "artifactsTotal", total);
}

Json *report_result(const Operation *op) {
    const Supervisor *s = op->s;
    Reason reason = op->verdict.reason;
    autofree char *success = reason == REASON_NONE ? describe_success(op) : NULL;
    Json *result = result_new(&op->dispatch.identity, reason, success ? success : op->verdict.err.message);

    json_set(result, "requestHash", json_new_hash(&op->dispatch.hash));
    report_build(s, op->box, result);
    if (op->box)
        report_sandbox(op, result);
    backend_qualify_cleanup(op->box ? op->box->limiter : NULL, json_get(result, "cleanup"));

    capture_report(&op->capture, result);
    json_set(result, "payload", json_copy(op->payload));
    report_artifacts(op, result);
    json_set(result, "limitsHit", json_new_strv(&op->limits_hit));
    if (s->settings.config_dir)
        json_set(result, "cutover", cutover_state(&s->settings, &s->build_id, report_manifest_hash(s)));
    if (s->request_usec > 0)
        json_set_u64(result, "durationMs", (now_usec() - s->request_usec) / USEC_PER_MSEC);
    return result;
}

/* Decides whether the policy permits a request, and with which runtimes and limits. No system calls. */
#include "base/alloc.h"
#include "base/text.h"
#include "shared/policy/runtime.h"
#include "shared/protocol/names.h"

static uint64_t *limit_at(Limits *limits, const Field *field) {
    return (uint64_t *) (void *) ((char *) limits + field->offset);
}

/* The operation's limits replace the defaults. A runtime's replace those, and of several the highest wins,
 * counting a runtime that names none as asking for the operation's. */
static Limits combine_limits(const Manifest *m, const OperationRules *rules, const Grant *grant) {
    Limits defaults = m->limits, operation = rules->limits, combined = { 0 };

    for (const Field *f = limit_fields; f->name; f++) {
        uint64_t base = *limit_at(&operation, f) ? *limit_at(&operation, f) : *limit_at(&defaults, f);
        uint64_t highest = 0;

        for (size_t i = 0; i < grant->runtime_count; i++) {
            Limits own = grant->runtimes[i]->limits;
            bool is_only_a_part = !grant->runtimes[i]->entry_points;
            highest = max_u64(highest, *limit_at(&own, f) || is_only_a_part ? *limit_at(&own, f) : base);
        }
        *limit_at(&combined, f) = highest ? highest : base;
    }
    combined.memory_max_bytes -= combined.memory_max_bytes % (64 * KIB); /* the kernel counts whole pages */
    return combined;
}

void grant_add(Grant *grant, const Policy *policy, const Runtime *runtime) {
    for (size_t i = 0; i < grant->runtime_count; i++)
        if (grant->runtimes[i] == runtime)
            return;

    (void) ARRAY_PUSH(grant->runtimes, grant->runtime_count);
    size_t at = grant->runtime_count - 1;
    for (; at > 0 && grant->runtimes[at - 1] > runtime; at--)
        grant->runtimes[at] = grant->runtimes[at - 1];
    grant->runtimes[at] = runtime;

    JSON_FOREACH (name, runtime->uses)
        grant_add(grant, policy, policy_runtime(policy, name->text));
}

static int reject_unknown_program(const Policy *policy, const char *name, Verdict *verdict) {
    if (is_shell_name(name))
        return reject(verdict, REASON_EXECUTABLE_NOT_ALLOWED,
                      "%s is a shell, and a shell is never an entry point; run the program itself", name);

    const Runtime *runtime = policy_runtime(policy, name);
    if (runtime && runtime->entry_points && runtime->entry_points->count > 0)
        return reject(verdict, REASON_EXECUTABLE_NOT_ALLOWED,
                      "%s is a runtime, not a program; name one of its entry points, such as %s", name,
                      runtime->entry_points->items[0]->key);

    for (size_t i = 0; i < policy->runtime_count; i++)
        JSON_FOREACH (entry, policy->runtimes[i].entry_points)
            if (text_is_near(name, entry->key))
                return reject(verdict, REASON_EXECUTABLE_NOT_ALLOWED,
                              "no runtime has the entry point %s; did you mean %s?", name, entry->key);
    return reject(verdict, REASON_EXECUTABLE_NOT_ALLOWED,
                  "no runtime has the entry point %s; `sandboxctl runtimes` lists them", name);
}

int policy_admit(const Policy *policy, const Shape *shape, Grant *ret, Verdict *verdict) {
    const OperationRules *rules = &policy->manifest.operations[shape->kind];
    const char *op = operation_names[shape->kind];
    autodone(grant) Grant grant = { 0 };

    if (!rules->listed)
        return reject(verdict, REASON_UNKNOWN_OPERATION, "this host's manifest does not list %s", op);
    if (!json_has_string(rules->networks, network_names[shape->network]))
        return reject(verdict, REASON_NETWORK_NOT_PERMITTED,
                      "the manifest permits %s only with network \"%s\"", op,
                      rules->networks->items[0]->text);

    JSON_FOREACH (path, shape->allowed_executables) {
        const char *name = entry_point_name(path->text);
        const Runtime *runtime = policy_runtime_of(policy, name);
        if (!runtime)
            return reject_unknown_program(policy, name, verdict);
        if (rules->runtimes && !json_has_string(rules->runtimes, runtime->name))
            return reject(verdict, REASON_EXECUTABLE_NOT_ALLOWED,
                          "the manifest does not permit the runtime %s for %s", runtime->name, op);
        grant_add(&grant, policy, runtime);
    }

    grant.limits = combine_limits(&policy->manifest, rules, &grant);
    *ret = grant;
    grant = (Grant){ 0 };
    return 0;
}

void grant_done(Grant *grant) {
    free(grant->runtimes);
    *grant = (Grant){ 0 };
}

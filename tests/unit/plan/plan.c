/* The planner against fixed facts. To accept a changed plan, run with UPDATE_GOLDEN=1 and read the diff. */
#include "shared/plan/plan.h"
#include "base/fs.h"
#include "shared/policy/runtime.h"
#include "support.h"

typedef struct Inputs {
    Manifest manifest;
    Shape shape;
    Runtime runtime;
    Limits limits;
    PlanFacts facts;
    Json *document;
} Inputs;

static void inputs_done(Inputs *in) {
    layout_done(&in->facts.layout);
    json_free(in->document);
}

static void add_mount(Layout *l, const char *path, bool is_dir, bool executable) {
    *ARRAY_PUSH(l->mounts, l->mount_count) = (Mount){ xstrdup(path), is_dir, executable };
}

static void add_link(Layout *l, const char *path, const char *target) {
    *ARRAY_PUSH(l->links, l->link_count) = (Symlink){ xstrdup(path), xstrdup(target) };
}

static Inputs inputs_for(OperationKind kind) {
    Inputs in = {
        .manifest.workspace = { GIB, 256 * MIB, 64 * MIB },
        .shape = { kind, kind == OP_BROWSER_ACTION ? NETWORK_PROXY_ONLY : NETWORK_OFF },
        .limits = { 64, 512 * MIB, 50, 10 * MIB, 1000 },
    };
    Layout *l = &in.facts.layout;

    plan_add_programs(kind, l);
    if (!kinds[kind].starts_programs)
        return in;

    in.document =
        test_json("{'entryPoints': {'tool': '/usr/bin/tool'}, 'environment': {'HEAP': '${heapMiB}'},"
                  "'files': {'/etc/tool.conf': 'cpus=${cpus}'}}");
    cr_assert_eq(runtime_read(in.document, &in.runtime, &(Error){ "" }), 0);
    add_mount(l, "/usr/bin/tool", false, true);
    add_mount(l, "/usr/lib/tool", true, false);
    add_mount(l, "/usr/lib/tool/data", true, false);
    add_mount(l, "/usr/lib/tool/helper", false, true);
    add_link(l, "/lib", "usr/lib");
    add_link(l, "/sandbox/bin/tool", "/usr/bin/tool");
    add_link(l, "/usr/lib/tool/current", "data");
    return in;
}

static Plan plan_of(const Inputs *in) {
    Grant grant = { in->limits, (const Runtime *[]){ &in->runtime }, in->document ? 1 : 0 };
    Plan plan;
    Error err;

    cr_assert_eq(plan_build(&in->manifest, &in->shape, &grant, &in->facts, &plan, &err), 0, "%s",
                 err.message);
    return plan;
}

Test(plan, argv_and_environment_match_the_golden_files) {
    autoclose int golden_fd = dir_open_at(AT_FDCWD, SOURCE_DIR "/tests/unit/plan/golden");

    for (OperationKind kind = 0; kind < OP_COUNT; kind++) {
        if (kinds[kind].is_step_only) /* It runs in its session's sandbox, and has no plan. */
            continue;
        autodone(inputs) Inputs in = inputs_for(kind);
        autodone(plan) Plan plan = plan_of(&in);
        autodone(buf) Buf actual = { 0 }, golden = { 0 };
        autofree char *name = xasprintf("%s.txt", kinds[kind].name);

        STRV_FOREACH (variable, &plan.environment)
            buf_printf(&actual, "%s\n", variable);
        STRV_FOREACH (argument, &plan.argv)
            buf_printf(&actual, "%s%s",
                       argument == plan.argv.items[0] ? ""
                       : startswith(argument, "--")   ? "\n  "
                                                      : " ",
                       argument);
        buf_append_string(&actual, "\n");

        if (getenv("UPDATE_GOLDEN"))
            cr_assert_eq(file_replace_at(golden_fd, name, actual.data, actual.length, 0644, FILE_VOLATILE),
                         0);
        cr_assert_eq(file_read_at(golden_fd, name, &golden), 0);
        cr_assert_str_eq(actual.data, golden.data);
    }
}

/* Returns false when there is no such change. */
static bool change_one_thing(Inputs *in, unsigned which) {
    Hash other = hash_bytes("other", 5);
    uint64_t *const numbers[] = {
        &in->limits.pids_max,
        &in->limits.memory_max_bytes,
        &in->limits.cpu_percent,
        &in->limits.io_bytes_per_second,
        &in->limits.io_operations_per_second,
        &in->manifest.workspace.total_bytes,
        &in->manifest.workspace.output_bytes,
        &in->manifest.workspace.logs_bytes,
    };
    Hash *const hashes[] = {
        &in->facts.policy_hash,
        &in->facts.bwrap_hash,
        &in->facts.seccomp_hash,
        &in->facts.layout.mounts[0].hash,
        &in->facts.layout.programs[0].hash,
    };

    if (which < ELEMENTS(numbers))
        ++*numbers[which];
    else if ((which -= (unsigned) ELEMENTS(numbers)) < ELEMENTS(hashes))
        *hashes[which] = other;
    else if ((which -= (unsigned) ELEMENTS(hashes)) == 0)
        in->shape.network = NETWORK_PROXY_ONLY;
    else if (which == 1)
        in->runtime.workspace_executable = true;
    else if (which == 2)
        in->runtime.environment = NULL;
    else if (which == 3)
        json_set_string(json_get(in->document, "files"), "/etc/tool.conf", "other");
    else if (which == 4)
        add_mount(&in->facts.layout, "/usr/share/more", true, false);
    else
        return false;
    return true;
}

Test(plan, the_hash_changes_with_each_input_and_with_nothing_else) {
    autodone(inputs) Inputs original = inputs_for(OP_EXEC_ARGV);
    autodone(plan) Plan first = plan_of(&original);

    for (unsigned which = 0;; which++) {
        autodone(inputs) Inputs in = inputs_for(OP_EXEC_ARGV);
        bool changed = change_one_thing(&in, which);
        autodone(plan) Plan plan = plan_of(&in);

        cr_assert_eq(streq(plan.hash.text, first.hash.text), !changed, "change %u", which);
        if (!changed)
            break;
    }
}

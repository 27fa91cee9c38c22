#include "plan/blueprint.h"

#include <elf.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/fs.h"
#include "host/cache.h"

/* Written anew when a library, such as libseccomp, is upgraded or removed. */
#define LOADER_CACHE "/etc/ld.so.cache"

typedef struct Survey {
    Blueprint *b;
    const Settings *settings;
    int cache_fd;
    const Hash *build_id;
    Error *err;
} Survey;

/* Returns the descriptor. name is for messages, which hold no host path. */
static int open_hashed(Survey *s, const char *path, const char *name, Hash *ret_hash) {
    stamps_add(&s->b->stamps, path);
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    int r = fd < 0 ? -errno : cache_hash_file(s->cache_fd, path, fd, ret_hash);
    return r < 0 ? fail(s->err, r, "read the program %s", name) : move_fd(&fd);
}

static int open_program(Survey *s, OwnProgram *program) {
    if (program->script) {
        program->hash = hash_bytes(program->script, strlen(program->script));
        int fd = fd_from_data("launcher", program->script, strlen(program->script));
        return fd < 0 ? fail(s->err, fd, "make the launcher %s", program->name) : fd;
    }
    autofree char *path =
        *program->name == '/' ? xstrdup(program->name) : settings_program(s->settings, program->name);
    return open_hashed(s, path, path_basename(program->name), &program->hash);
}

static bool is_packaged(const char *path, int fd) {
    autofree char *real = realpath(path, NULL);
    char magic[SELFMAG];

    return real && path_below(real, "/usr/bin") && pread(fd, magic, SELFMAG, 0) == SELFMAG &&
           memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static int survey_programs(Survey *s) {
    Blueprint *b = s->b;
    Layout *layout = &b->facts.layout;

    b->bwrap_fd = open_hashed(s, s->settings->bwrap, "bwrap", &b->facts.bwrap_hash);
    if (b->bwrap_fd < 0)
        return b->bwrap_fd;
    b->bwrap_is_packaged = is_packaged(s->settings->bwrap, b->bwrap_fd);

    for (size_t i = 0; i < layout->program_count; i++) {
        int fd = open_program(s, &layout->programs[i]);
        if (fd < 0)
            return fd;
        *ARRAY_PUSH(b->program_fds, b->program_fd_count) = fd;
    }

    for (size_t i = 0; i < layout->mount_count; i++) {
        Mount *mount = &layout->mounts[i];
        if (mount->is_dir || !mount->executable)
            continue;
        stamps_add(&b->mounted_programs, mount->path);
        autoclose int fd = open_hashed(s, mount->path, path_basename(mount->path), &mount->hash);
        if (fd < 0)
            return fd;
    }
    return 0;
}

/* How a filter is cached: this, and then both programs. */
typedef struct FilterHeader {
    uint64_t program_length;
    Hash hash;
} FilterHeader;

static bool recall_filter(Survey *s, CacheKey key) {
    autodone(buf) Buf entry = { 0 };
    Filter *filter = &s->b->filter;
    FilterHeader header;

    if (!cache_get(s->cache_fd, key, &entry) || entry.length < sizeof header)
        return false;
    memcpy(&header, entry.data, sizeof header);
    size_t length = entry.length - sizeof header;
    if (header.program_length > length)
        return false;

    const char *programs = entry.data + sizeof header;
    buf_append(&filter->program, programs, header.program_length);
    buf_append(&filter->refusals, programs + header.program_length, length - header.program_length);
    s->b->facts.seccomp_hash = header.hash;
    return true;
}

static int compile_filter(Survey *s, const FilterSource *sources, size_t count, CacheKey key) {
    autodone(buf) Buf entry = { 0 };
    Filter *filter = &s->b->filter;

    int r = filter_compile(sources, count, NULL, filter, s->err);
    if (r < 0)
        return r;

    FilterHeader header = { filter->program.length };
    buf_append(&entry, &header, sizeof header);
    buf_append(&entry, filter->program.data, filter->program.length);
    buf_append(&entry, filter->refusals.data, filter->refusals.length);
    header.hash = hash_bytes(entry.data + sizeof header, entry.length - sizeof header);
    memcpy(entry.data, &header, sizeof header);
    cache_put(s->cache_fd, key, entry.data, entry.length);
    s->b->facts.seccomp_hash = header.hash;
    return 0;
}

/* Compiling takes as long as the rest of a launch, so the programs are kept while their sources stay. */
static int survey_filter(Survey *s, const Json *names, const char *op) {
    autofree FilterSource *sources = xcalloc(names->count, sizeof *sources);
    autodone(buf) Buf all = { 0 }; /* what compiles, and each file with its length after it */
    autodone(stamps) Stamps libraries = { 0 };

    buf_append(&all, s->build_id, sizeof *s->build_id);
    stamps_add(&libraries, LOADER_CACHE);
    stamps_append(&libraries, &all);
    size_t at = all.length;

    for (size_t i = 0; i < names->count; i++) {
        autofree char *name = xasprintf("seccomp/%s", names->items[i]->text);
        autodone(buf) Buf text = { 0 };

        int r = policy_text_read(s->settings, name, &s->b->stamps, &text, s->err);
        if (r < 0)
            return r;
        sources[i] = (FilterSource){ names->items[i]->text, NULL, text.length };
        buf_append(&all, text.data, text.length);
        buf_append(&all, &text.length, sizeof text.length);
    }
    for (size_t i = 0; i < names->count; at += sources[i++].length + sizeof(size_t))
        sources[i].data = all.data + at;

    autofree char *name = xasprintf("%s filter for %s", program_invocation_short_name, op);
    CacheKey key = { name, all.data, all.length };
    return recall_filter(s, key) ? 0 : compile_filter(s, sources, names->count, key);
}

static const char *missing_entry_point(const Layout *layout, const Shape *shape) {
    JSON_FOREACH (path, shape->allowed_executables)
        if (!layout_has_entry_point(layout, path->text))
            return path_basename(path->text);
    return NULL;
}

int blueprint_make(const Settings *settings, int cache_fd, const Hash *build_id, const Policy *policy,
                   const Shape *shape, Blueprint **ret, Verdict *verdict) {
    autoptr(blueprint) Blueprint *b = new0(Blueprint);
    Survey s = { b, settings, cache_fd, build_id, &verdict->err };

    b->bwrap_fd = -1;
    b->facts.policy_hash = policy->hash;
    int r = policy_admit(policy, shape, &b->grant, verdict);
    if (r < 0)
        return r;
    r = layout_resolve(&b->grant, settings, &b->facts.layout, s.err);
    if (r < 0)
        return verdict_blame(verdict, REASON_RUNTIME_UNAVAILABLE, r);

    const char *missing = missing_entry_point(&b->facts.layout, shape);
    if (missing)
        return reject(verdict, REASON_RUNTIME_UNAVAILABLE, "%s is not installed on this host", missing);

    plan_add_programs(shape->kind, &b->facts.layout);
    r = survey_programs(&s);
    if (r >= 0)
        r = survey_filter(&s, policy->manifest.operations[shape->kind].seccomp, operation_names[shape->kind]);
    if (r >= 0)
        r = plan_build(&policy->manifest, shape, &b->grant, &b->facts, &b->plan, s.err);
    if (r >= 0)
        *ret = move_ptr(&b);
    return verdict_blame(verdict, REASON_HOST_NOT_READY, r);
}

void blueprint_free(Blueprint *b) {
    if (!b)
        return;
    plan_done(&b->plan);
    stamps_done(&b->stamps);
    for (size_t i = 0; i < b->program_fd_count; i++)
        close_fd(&b->program_fds[i]);
    free(b->program_fds);
    close_fd(&b->bwrap_fd);
    stamps_done(&b->mounted_programs);
    filter_done(&b->filter);
    layout_done(&b->facts.layout);
    grant_done(&b->grant);
    free(b);
}

bool blueprint_serves(const Blueprint *b, const Policy *policy, const Shape *shape) {
    autodone(grant) Grant grant = { 0 };
    Verdict ignored;

    if (shape->kind != b->plan.kind || shape->network != b->plan.network ||
        policy_admit(policy, shape, &grant, &ignored) < 0 || grant.runtime_count != b->grant.runtime_count ||
        missing_entry_point(&b->facts.layout, shape))
        return false;
    for (size_t i = 0; i < grant.runtime_count; i++)
        if (grant.runtimes[i] != b->grant.runtimes[i])
            return false;
    return policy_is_current(policy) && stamps_hold(&b->stamps);
}

const Hash *blueprint_program_hash(const Blueprint *b, const char *path) {
    static const Hash unknown = { "" };

    for (size_t i = 0; i < b->facts.layout.program_count; i++)
        if (streq(b->facts.layout.programs[i].path, path))
            return &b->facts.layout.programs[i].hash;
    return &unknown;
}

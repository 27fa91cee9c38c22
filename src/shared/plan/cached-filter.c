#include "shared/plan/cached-filter.h"

#include "base/alloc.h"
#include "shared/host/cache.h"

/* This file is rewritten whenever a library is upgraded or removed, so it tells us when libseccomp may have
 * changed. */
#define LOADER_CACHE "/etc/ld.so.cache"

/* A cache entry is this header, followed by the two BPF programs. */
typedef struct FilterHeader {
    uint64_t program_length;
    Hash hash;
} FilterHeader;

static bool recall(int cache_fd, CacheKey key, Filter *filter, Hash *ret_hash) {
    autodone(buf) Buf entry = { 0 };
    FilterHeader header;

    if (!cache_get(cache_fd, key, &entry) || entry.length < sizeof header)
        return false;
    memcpy(&header, entry.data, sizeof header);
    size_t length = entry.length - sizeof header;
    if (header.program_length > length)
        return false;

    const char *programs = entry.data + sizeof header;
    buf_append(&filter->program, programs, header.program_length);
    buf_append(&filter->refusals, programs + header.program_length, length - header.program_length);
    *ret_hash = header.hash;
    return true;
}

static void keep(int cache_fd, CacheKey key, const Filter *filter, Hash *ret_hash) {
    autodone(buf) Buf entry = { 0 };
    FilterHeader header = { filter->program.length };
    buf_append(&entry, &header, sizeof header);
    buf_append(&entry, filter->program.data, filter->program.length);
    buf_append(&entry, filter->refusals.data, filter->refusals.length);
    header.hash = hash_bytes(entry.data + sizeof header, entry.length - sizeof header);
    memcpy(entry.data, &header, sizeof header);
    cache_put(cache_fd, key, entry.data, entry.length);
    *ret_hash = header.hash;
}

static Json *files_of(const FilterOrder *o) {
    Json *names = json_copy(o->manifest->operations[o->kind].seccomp);

    JSON_FOREACH (name, o->has_browser ? manifest_browser_rules(o->manifest)->seccomp : NULL)
        if (!json_has_string(names, name->text))
            json_append(names, json_copy(name));
    return names;
}

int filter_obtain(const FilterOrder *o, Stamps *stamps, Filter *ret, Hash *ret_hash, Error *err) {
    autoptr(json) Json *names = files_of(o);
    autofree FilterSource *sources = xcalloc(names->count, sizeof *sources);
    autodone(buf) Buf all = { 0 }; /* the cache key: the build, and then each file followed by its length */
    autodone(stamps) Stamps libraries = { 0 };

    buf_append(&all, o->build_id, sizeof *o->build_id);
    stamps_add(&libraries, LOADER_CACHE);
    stamps_append(&libraries, &all);
    size_t at = all.length;

    for (size_t i = 0; i < names->count; i++) {
        autofree char *name = xasprintf("seccomp/%s", names->items[i]->text);
        autodone(buf) Buf text = { 0 };

        int r = policy_text_read(o->settings, name, stamps, &text, err);
        if (r < 0)
            return r;
        sources[i] = (FilterSource){ names->items[i]->text, NULL, text.length };
        buf_append(&all, text.data, text.length);
        buf_append(&all, &text.length, sizeof text.length);
    }
    for (size_t i = 0; i < names->count; at += sources[i++].length + sizeof(size_t))
        sources[i].data = all.data + at;

    autofree char *name = xasprintf("%s filter for %s%s", program_invocation_short_name, kinds[o->kind].name,
                                    o->has_browser ? " with a browser" : "");
    CacheKey key = { name, all.data, all.length };
    if (recall(o->cache_fd, key, ret, ret_hash))
        return 0;

    int r = kinds[o->kind].takes_steps ? filter_compile_for_session(sources, names->count, ret, err)
                                       : filter_compile(sources, names->count, NULL, ret, err);
    if (r >= 0)
        keep(o->cache_fd, key, ret, ret_hash);
    return r;
}

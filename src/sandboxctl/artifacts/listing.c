#include "sandboxctl/artifacts/listing.h"

#include "base/alloc.h"
#include "shared/protocol/names.h"

static Json *new_question(const RunRef *run, const char *prefix, uint64_t limit) {
    Json *question = run_ref_control(run, CONTROL_LIST_ARTIFACTS);

    json_set_string(question, "prefix", prefix);
    json_set_u64(question, "limit", limit);
    json_set_bool(question, "details", true);
    return question;
}

static int ask_page(const RunRef *run, Json *question, Json **ret_page, Error *err) {
    int r = run_ref_ask(run, question, ret_page, err);
    if (r != -EOPNOTSUPP)
        return r;
    /* A worker of an older version does not know `details`. */
    json_free(json_take(question, "details"));
    return run_ref_ask(run, question, ret_page, err);
}

int listing_visit(const RunRef *run, const char *prefix, void (*visit)(const Json *item, void *context),
                  void *context, Error *err) {
    autoptr(json) Json *question = new_question(run, prefix, LIST_MAX);

    for (;;) {
        autoptr(json) Json *page = NULL;
        int r = ask_page(run, question, &page, err);
        if (r < 0)
            return r;
        JSON_FOREACH (item, json_get(page, "artifacts")) {
            const char *path = listing_node(item).path, *fault = artifact_path_fault(path);
            if (fault)
                return refuse(err, -EBADMSG, "the listing is not safe to use: \"%.300s\" %s", path, fault);
            visit(item, context);
        }

        const char *next = json_string(json_get(page, "next"));
        if (!next)
            return 0;
        if (streq(next, json_string(json_get(question, "after"))))
            return refuse(err, -EBADMSG, "the listing gives the same page again and again");
        json_set_string(question, "after", next);
    }
}

int listing_find(const RunRef *run, const char *path, Json **ret_item, Error *err) {
    autoptr(json) Json *question = new_question(run, path, 1), *page = NULL;

    /* Of all paths that begin with this one, it is itself the first. */
    int r = ask_page(run, question, &page, err);
    if (r < 0)
        return r;
    JSON_FOREACH (item, json_get(page, "artifacts"))
        if (streq(json_string(json_get(item, "path")), path)) {
            *ret_item = json_copy(item);
            return 1;
        }
    return 0;
}

static int total_of_prefix(const RunRef *run, const char *prefix, uint64_t *ret, Error *err) {
    autoptr(json) Json *question = new_question(run, prefix, 1), *page = NULL;

    int r = ask_page(run, question, &page, err);
    if (r >= 0)
        *ret = json_u64_or(json_get(page, "totalBytes"), 0);
    return r;
}

int listing_total_bytes(const RunRef *run, const char *folder, uint64_t *ret, Error *err) {
    autofree char *prefix = xasprintf("%s%s", folder, *folder ? "/" : "");
    uint64_t all = 0, reserved = 0;

    /* The whole run, as a folder, leaves out the reserved one. */
    int r = total_of_prefix(run, prefix, &all, err);
    if (r >= 0 && !*folder)
        r = total_of_prefix(run, RESERVED_FOLDER "/", &reserved, err);
    if (r >= 0)
        *ret = all - min_u64(all, reserved);
    return r;
}

Node listing_node(const Json *item) {
    const char *path = json_string(json_get(item, "path")), *type = json_string(json_get(item, "type")),
               *mode = json_string(json_get(item, "mode"));
    uint64_t modified_ms = json_u64_or(json_get(item, "modifiedMs"), 0);
    mode_t kind = streq(type, "folder") ? S_IFDIR : streq(type, "link") ? S_IFLNK : S_IFREG;
    mode_t bits = mode ? (mode_t) strtoul(mode, NULL, 8)
                       : mode_after_umask(json_is_true(json_get(item, "executable")) ? 0777 : 0666);

    return (Node){
        .path = (char *) (path ? path : ""),
        .mode = kind | (bits & MODE_KEPT_BITS),
        .modified = { (time_t) (modified_ms / 1000), (long) (modified_ms % 1000) * 1000000 },
        .bytes = kind == S_IFREG ? json_u64_or(json_get(item, "bytes"), 0) : 0,
        .target = (char *) json_string(json_get(item, "target")),
    };
}

/* The outputs usually come in one operation, as an archive of the whole run from which only they are taken.
 * But a few outputs in a large run should not cost a download of all of it. So for each folder, a plan
 * chooses the cheaper of two ways: its archive, or each of its parts in turn. */
#include "sandboxctl/artifacts/outputs.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "sandboxctl/artifacts/download.h"
#include "sandboxctl/artifacts/output-set.h"
#include "shared/protocol/names.h"
#include "shared/protocol/result.h"

/* Costs are in bytes. One more operation takes about as long as sending the first of these, and one more
 * entry in an archive as long as the second. */
#define OPERATION_COST (8 * MIB)
#define ENTRY_COST (8 * KIB)

/* The plan for one node of the run, with all that is below it. */
typedef struct Part {
    size_t end;      /* the index of the first node that is not below this one */
    uint64_t bytes;  /* of all its files */
    uint64_t waste;  /* the cost of sending what is no output */
    uint64_t cost;   /* of the cheaper way */
    bool is_archive; /* whether that way is one archive */
} Part;

typedef struct Fetching {
    const RunRef *run;
    Nodes all, outputs; /* The first of all is the top of the run. */
    Part *parts;        /* one for each of all */
    LocalMerge merge;
} Fetching;

static void fetching_done(Fetching *f) {
    merge_done(&f->merge);
    nodes_done(&f->all);
    nodes_done(&f->outputs);
    free(f->parts);
}

static void plan(Fetching *f, size_t at) {
    const Node *node = &f->all.items[at];
    bool is_output = nodes_find(&f->outputs, node->path);
    Part part = {
        .end = at + 1,
        .bytes = node->bytes,
        .waste = is_output || at == 0 ? 0 : ENTRY_COST + node->bytes,
        /* A link can be made from the listing, but it counts too, since an archive has its exact time. */
        .cost = is_output && !S_ISDIR(node->mode) ? OPERATION_COST : 0,
    };

    while (part.end < f->all.count && node_holds(node, &f->all.items[part.end])) {
        const Part *inner = &f->parts[part.end];
        plan(f, part.end);
        /* An archive of the whole run leaves out the reserved folder. */
        if (!artifact_path_is_reserved(f->all.items[part.end].path)) {
            part.bytes += inner->bytes;
            part.waste += inner->waste;
            part.cost += inner->cost;
        }
        part.end = inner->end;
    }
    part.is_archive = S_ISDIR(node->mode) && OPERATION_COST + part.waste <= part.cost;
    if (part.is_archive)
        part.cost = OPERATION_COST + part.waste;
    f->parts[at] = part;
}

/* Returns 1 once the folder has come, and 0 if the host gives no archives: its worker may be of an older
 * version, or its policy may not allow tree_read. */
static int fetch_archive(Fetching *f, size_t at, Error *err) {
    const char *path = f->all.items[at].path;
    autoptr(json) Json *result = NULL;

    int r = download_folder(f->run, path, f->parts[at].bytes, &(Unpack){ &f->merge, path, &f->outputs },
                            &result, err);
    if (r == -EOPNOTSUPP || (r >= 0 && result_status(result) == STATUS_DENIED))
        return 0;
    if (r >= 0)
        r = result_expect_ok(result, err);
    return r < 0 ? r : 1;
}

static int fetch_node(Fetching *f, const Node *node, Error *err) {
    autoptr(json) Json *result = NULL;

    if (!S_ISREG(node->mode))
        return merge_add(&f->merge, node, err);
    int r = download_file_merging(f->run, node, &f->merge, &result, err);
    return r < 0 ? r : result_expect_ok(result, err);
}

static int fetch_as_planned(Fetching *f, Error *err) {
    bool gives_archives = true;

    for (size_t at = 0; at < f->all.count;) {
        const Node *node = &f->all.items[at];
        int r = 0;

        if (gives_archives && f->parts[at].is_archive) {
            r = fetch_archive(f, at, err);
            gives_archives = r > 0;
            at = gives_archives ? f->parts[at].end : at;
        } else {
            r = nodes_find(&f->outputs, node->path) ? fetch_node(f, node, err) : 0;
            at++;
        }
        if (r < 0)
            return r;
    }
    return merge_finish(&f->merge, err);
}

int outputs_fetch(const RunRef *run, const Json *dispatch, const Json *result, const char *folder,
                  Error *err) {
    autoclose int top_fd = dir_open_at(AT_FDCWD, folder);
    if (top_fd < 0)
        return fail(err, top_fd, "write into %s", folder);

    autodone(fetching) Fetching f = { run, .merge = { folder, top_fd,
                                                      .keeps_links = option_given(run->inv, "keep-links") } };
    nodes_add(&f.all, &(Node){ (char[]){ "" }, S_IFDIR });
    int unidentified = output_set_find(run, dispatch, result, &f.all, &f.outputs, err);
    if (unidentified < 0)
        return unidentified;

    f.parts = xcalloc(f.all.count, sizeof *f.parts);
    plan(&f, 0);
    int r = fetch_as_planned(&f, err);
    if (r >= 0 && unidentified)
        return refuse(
            err, -EOPNOTSUPP,
            "the worker is of an older version, which names only some of so many outputs; upgrade it");
    return r;
}

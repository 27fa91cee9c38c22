#include "sandboxctl/artifacts/output-set.h"

#include "base/fs.h"
#include "sandboxctl/artifacts/listing.h"
#include "shared/protocol/names.h"
#include "shared/protocol/result.h"

typedef struct OutputSearch {
    const char *request_digits;
    Strv checkout;
    Nodes named; /* the files that the result names as saved */
    Nodes *all, *outputs;
    bool lacks_savers;
} OutputSearch;

static void output_search_done(OutputSearch *s) {
    strv_done(&s->checkout);
    nodes_done(&s->named);
}

static bool is_checked_out(const OutputSearch *s, const char *path) {
    STRV_FOREACH (selection, &s->checkout)
        if (!*selection || path_below(path, selection))
            return true;
    return false;
}

static void sort_item(const Json *item, void *context) {
    OutputSearch *s = context;
    const Node node = listing_node(item);
    const char *saved_by = json_string(json_get(item, "savedBy"));

    nodes_add(s->all, &node);
    if (artifact_path_is_reserved(node.path))
        return;
    if ((saved_by && s->request_digits && strncmp(saved_by, s->request_digits, SAVED_BY_DIGITS) == 0) ||
        nodes_find(&s->named, node.path) || is_checked_out(s, node.path))
        nodes_add(s->outputs, &node);
    else
        s->lacks_savers |= !json_get(item, "savedBy");
}

int output_set_find(const RunRef *run, const Json *dispatch, const Json *result, Nodes *all, Nodes *outputs,
                    Error *err) {
    const Result fields = result_read(result);
    autodone(output_search) OutputSearch s = { .all = all, .outputs = outputs };

    s.request_digits = fields.request_hash ? startswith(fields.request_hash, HASH_PREFIX) : NULL;
    JSON_FOREACH (selection, json_find(dispatch, "args.checkout"))
        strv_take(&s.checkout, artifact_path_tidy(selection->text));
    JSON_FOREACH (artifact, fields.artifacts) {
        char *path = (char *) json_string(json_get(artifact, "path"));
        if (path && !json_get(artifact, "skipped"))
            nodes_add(&s.named, &(Node){ path });
    }
    nodes_sort(&s.named);

    int r = listing_visit(run, "", sort_item, &s, err);
    nodes_sort(all);
    nodes_sort(outputs);
    return r < 0 ? r : s.lacks_savers && fields.artifacts && fields.artifacts_total > fields.artifacts->count;
}

#include "sandboxctl/artifacts/output-set.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "shared/protocol/names.h"
#include "shared/protocol/result.h"

typedef struct Mark {
    bool is_output;
    bool is_as_before; /* It was not checked out, and both listings say the same of it. */
} Mark;

typedef struct OutputSearch {
    const Nodes *after;
    Mark *marks;    /* one for each node of after */
    Nodes named;    /* the files that the result names as saved */
    Nodes checkout; /* the paths that were checked out */
    const char *last_named;
    uint64_t unnamed; /* how many more files the result counts, less those that have been found */
} OutputSearch;

static void search_done(OutputSearch *s) {
    free(s->marks);
    nodes_done(&s->named);
    nodes_done(&s->checkout);
}

static void read_clues(OutputSearch *s, const Finished *finished) {
    const Result result = result_read(finished->result);

    s->unnamed = result.artifacts_total;
    JSON_FOREACH (artifact, result.artifacts) {
        char *path = (char *) json_string(json_get(artifact, "path"));
        s->unnamed -= s->unnamed > 0;
        if (path && !json_get(artifact, "skipped")) {
            nodes_add(&s->named, &(Node){ path });
            s->last_named = path;
        }
    }
    nodes_sort(&s->named);
    JSON_FOREACH (selection, json_find(finished->dispatch, "args.checkout")) {
        autofree char *tidy = artifact_path_tidy(selection->text);
        nodes_add(&s->checkout, &(Node){ tidy });
    }
}

static bool is_checked_out(const OutputSearch *s, const char *path) {
    NODES_FOREACH (selection, &s->checkout)
        if (*selection->path ? path_below(path, selection->path) != NULL : !artifact_path_is_reserved(path))
            return true;
    return false;
}

static bool looks_the_same(const Node *a, const Node *b) {
    return a && a->mode == b->mode && a->bytes == b->bytes && a->modified.tv_sec == b->modified.tv_sec &&
           a->modified.tv_nsec == b->modified.tv_nsec && (!S_ISLNK(a->mode) || streq(a->target, b->target));
}

static void mark_named_and_changed(OutputSearch *s, const Nodes *before) {
    bool names_all = s->unnamed == 0;

    for (size_t i = 1; i < s->after->count; i++) {
        const Node *node = &s->after->items[i];
        Mark *mark = &s->marks[i];

        mark->is_as_before =
            looks_the_same(nodes_find(before, node->path), node) && !is_checked_out(s, node->path);
        if (!S_ISREG(node->mode))
            mark->is_output = !mark->is_as_before;
        else if (nodes_find(&s->named, node->path))
            mark->is_output = true;
        else if (!names_all && !mark->is_as_before) {
            mark->is_output = true;
            s->unnamed -= s->unnamed > 0;
        }
    }
}

/* A result names files in the order of their paths, so those that it left out come after the last. */
static bool could_be_unnamed(const OutputSearch *s, size_t i, const char *prefix) {
    const Node *node = &s->after->items[i];
    return S_ISREG(node->mode) && !s->marks[i].is_output && startswith(node->path, prefix) &&
           strcmp(node->path, s->last_named) > 0 && !artifact_path_is_reserved(node->path);
}

/* If exactly as many files are missing as could be missing below this prefix, takes those. */
static void mark_by_count(OutputSearch *s, const char *prefix) {
    uint64_t count = 0;

    for (size_t i = 0; i < s->after->count; i++)
        count += could_be_unnamed(s, i, prefix);
    if (count != s->unnamed)
        return;
    for (size_t i = 0; i < s->after->count; i++)
        s->marks[i].is_output |= could_be_unnamed(s, i, prefix);
    s->unnamed = 0;
}

/* What is at and below one node. */
typedef struct Subtree {
    size_t end;          /* the index of the first node that is not below it */
    bool has_lookalike;  /* a file that is an output, and yet is as before */
    bool has_other_file; /* a file that is no output */
    uint64_t unmarked;   /* links and empty folders that are no outputs */
    uint64_t doubtful;   /* those of them that share a folder with a lookalike */
} Subtree;

/* A folder whose files are all outputs, with a lookalike among them, was copied whole. Then its links and
 * folders are outputs too. */
static Subtree mark_copied_folders(OutputSearch *s, size_t at) {
    const Node *node = &s->after->items[at];
    const Mark mark = s->marks[at];
    Subtree tree = { at + 1, S_ISREG(node->mode) && mark.is_output && mark.is_as_before,
                     S_ISREG(node->mode) && !mark.is_output };

    while (tree.end < s->after->count && node_holds(node, &s->after->items[tree.end])) {
        Subtree inner = mark_copied_folders(s, tree.end);
        tree = (Subtree){ inner.end, tree.has_lookalike || inner.has_lookalike,
                          tree.has_other_file || inner.has_other_file, tree.unmarked + inner.unmarked,
                          tree.doubtful + inner.doubtful };
    }
    tree.unmarked += !S_ISREG(node->mode) && !mark.is_output && tree.end == at + 1;

    if (at > 0 && tree.has_lookalike && !tree.has_other_file) {
        for (size_t i = at; i < tree.end; i++)
            s->marks[i].is_output = true;
        tree.unmarked = 0;
    }
    if (at > 0 && tree.has_lookalike)
        tree.doubtful = tree.unmarked;
    return tree;
}

OutputSet output_set_find(const Finished *finished, const Nodes *after) {
    autodone(search) OutputSearch s = { after, xcalloc(after->count, sizeof(Mark)) };
    OutputSet set = { 0 };

    read_clues(&s, finished);
    mark_named_and_changed(&s, finished->before);
    /* If the result names no saved file, what it leaves out may all have been skipped. */
    if (s.unnamed > 0 && s.last_named) {
        autofree char *top_folder = xmemdup0(s.last_named, strcspn(s.last_named, "/") + 1);
        mark_by_count(&s, top_folder);
        mark_by_count(&s, "");
        set.missed_files = s.unnamed;
    }
    set.doubtful = mark_copied_folders(&s, 0).doubtful;

    for (size_t i = 0; i < after->count; i++)
        if (s.marks[i].is_output && !artifact_path_is_reserved(after->items[i].path))
            nodes_add(&set.nodes, &after->items[i]);
    return set;
}

#include "sandboxctl/folders/node.h"

#include "base/alloc.h"
#include "base/fs.h"

bool node_holds(const Node *folder, const Node *node) {
    return S_ISDIR(folder->mode) && !streq(folder->path, node->path) &&
           (!*folder->path || path_below(node->path, folder->path));
}

void nodes_add(Nodes *nodes, const Node *node) {
    Node *copy = ARRAY_PUSH(nodes->items, nodes->count);

    *copy = *node;
    copy->path = xstrdup(node->path);
    copy->target = node->target ? xstrdup(node->target) : NULL;
}

/* A slash sorts before every other character, so that "a.txt" does not come between "a" and "a/b". */
static int rank(char c) {
    return c == '\0' ? 0 : c == '/' ? 1 : (unsigned char) c + 1;
}

static int compare_paths(const void *a, const void *b) {
    const char *x = ((const Node *) a)->path, *y = ((const Node *) b)->path;

    for (; *x && *x == *y; y++)
        x++;
    return rank(*x) - rank(*y);
}

void nodes_sort(Nodes *nodes) {
    if (nodes->count > 0)
        qsort(nodes->items, nodes->count, sizeof(Node), compare_paths);
}

Node *nodes_find(const Nodes *nodes, const char *path) {
    Node key = { (char *) path };
    return nodes->count > 0 ? bsearch(&key, nodes->items, nodes->count, sizeof key, compare_paths) : NULL;
}

void nodes_done(Nodes *nodes) {
    NODES_FOREACH (node, nodes) {
        free(node->path);
        free(node->target);
    }
    free(nodes->items);
    *nodes = (Nodes){ 0 };
}

char *path_join(const char *folder, const char *path) {
    return xasprintf("%s%s%s", folder, *folder && *path && !endswith(folder, "/") ? "/" : "", path);
}

mode_t mode_after_umask(mode_t mode) {
    mode_t mask = umask(0077);
    umask(mask);
    return mode & ~mask;
}

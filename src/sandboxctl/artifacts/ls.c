/* sandboxctl ls: lists the files, folders and links of a run. */
#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "sandboxctl/artifacts/listing.h"
#include "sandboxctl/display.h"
#include "shared/protocol/names.h"

#define NAME_SHOWN_MAX_BYTES (16 * KIB)

static void print_line(const Json *item) {
    const Node node = listing_node(item);
    char mode[] = "-rwxrwxrwx";

    mode[0] = S_ISDIR(node.mode) ? 'd' : S_ISLNK(node.mode) ? 'l' : '-';
    for (unsigned i = 0; i < 9; i++)
        if (!(node.mode & 0400U >> i))
            mode[i + 1] = '-';
    if (node.mode & S_ISVTX)
        mode[9] = node.mode & S_IXOTH ? 't' : 'T';

    autofree char *time = display_time(json_u64_or(json_get(item, "modifiedMs"), 0));
    autofree char *name = xasprintf("%s%s%s", node.path,
                                    S_ISDIR(node.mode) ? "/"
                                    : node.target      ? " -> "
                                                       : "",
                                    node.target ? node.target : "");
    autofree char *shown = text_printable(name, NAME_SHOWN_MAX_BYTES);
    printf("%s %10" PRIu64 "  %s  %s\n", mode, node.bytes, time, shown);
}

typedef struct Shown {
    Json *items; /* With --json, they are gathered here. Otherwise each is printed at once. */
    size_t count;
} Shown;

static void show(const Json *item, void *context) {
    Shown *shown = context;

    shown->count++;
    if (shown->items)
        json_append(shown->items, json_copy(item));
    else
        print_line(item);
}

static int show_path(const RunRef *run, const char *given, Shown *shown, Error *err) {
    autofree char *path = artifact_path_tidy(given), *prefix = xasprintf("%s/", path);
    autoptr(json) Json *item = NULL;

    const char *fault = artifact_path_fault(path);
    if (fault)
        return refuse(err, -EINVAL, "\"%.200s\" %s", given, fault);
    int r = listing_find(run, path, &item, err);
    if (item)
        show(item, shown);
    if (r >= 0 && (!item || S_ISDIR(listing_node(item).mode)))
        r = listing_visit(run, prefix, show, shown, err);
    if (r >= 0 && shown->count == 0)
        return run_ref_lacks(run, path, err);
    return r;
}

static int ls_in(const RunRef *run, Error *err) {
    const Invocation *inv = run->inv;
    const char *given = inv->operands.count > 0 ? inv->operands.items[0] : ".";
    autoptr(json) Json *items = option_given(inv, "json") ? json_new_array() : NULL;
    Shown shown = { items };

    int r = path_is_whole_run(given) ? listing_visit(run, "", show, &shown, err)
                                     : show_path(run, given, &shown, err);
    if (r >= 0 && items)
        print_json(items);
    return r < 0 ? r : 0;
}

static int ls(const Invocation *inv, Error *err) {
    return run_ref_work(inv, ls_in, err);
}

static const Option ls_options[] = {
    ORG_OPTION, RUN_OPTION, SESSION_OPTION, { "json", NULL, "Print an array of objects" }, { 0 },
};

DEFINE_COMMAND(ls, .name = "ls", .operands = "[PATH]",
               .summary = "Show the files, folders and links of a run, or those at and below PATH",
               .options = ls_options, .max_operands = 1, .flags = COMMAND_DEV | COMMAND_URL, .run = ls)

#include "sandboxctl/folders/link-check.h"

#include <limits.h>

#include "base/fs.h"

/* Linux follows no more links than this in one path. */
#define HOPS_MAX 40

typedef struct Walk {
    int top_fd;
    const Nodes *links;
    Buf place; /* how far the walk has come, as a path below the top that has no link in it */
    unsigned hops;
} Walk;

static void walk_done(Walk *w) {
    buf_done(&w->place);
}

static void step_up(Walk *w) {
    const char *slash = strrchr(w->place.data, '/');
    buf_truncate(&w->place, slash ? (size_t) (slash - w->place.data) : 0);
}

static bool follow_leads_out(Walk *w, const char *target);

/* Steps to a name, and follows it if it is a link. Clears is_among_folders unless it is a real folder. */
static bool step_leads_out(Walk *w, const char *name, size_t length, bool *is_among_folders) {
    char local_target[PATH_MAX];
    struct stat st = { 0 };

    buf_printf(&w->place, "%s%.*s", w->place.length > 0 ? "/" : "", (int) length, name);
    if (fstatat(w->top_fd, w->place.data, &st, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT &&
        errno != ENOTDIR)
        return true; /* We cannot see what is there. */
    if (S_ISDIR(st.st_mode))
        return false;

    *is_among_folders = false;
    const Node *coming = nodes_find(w->links, w->place.data);
    if (coming)
        return follow_leads_out(w, coming->target);
    if (!S_ISLNK(st.st_mode))
        return false;

    ssize_t n = readlinkat(w->top_fd, w->place.data, local_target, sizeof local_target - 1);
    if (n < 0)
        return true;
    local_target[n] = '\0';
    return follow_leads_out(w, local_target);
}

/* The walk stands on a link that has this target. */
static bool follow_leads_out(Walk *w, const char *target) {
    bool is_among_folders = true;

    if (*target == '/')
        return true;
    w->hops++;
    step_up(w);
    for (const char *part = target; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        bool is_dots = length <= 2 && strspn(part, ".") == length;

        if (is_dots && length == 2) {
            if (!is_among_folders || w->place.length == 0)
                return true;
            step_up(w);
        } else if (!is_dots && w->hops > HOPS_MAX)
            is_among_folders = false;
        else if (!is_dots && step_leads_out(w, part, length, &is_among_folders))
            return true;
        part += length;
    }
    return false;
}

bool link_may_lead_out(int top_fd, const Nodes *links, const Node *link) {
    autodone(walk) Walk w = { top_fd, links };

    buf_append_string(&w.place, link->path);
    return follow_leads_out(&w, link->target);
}

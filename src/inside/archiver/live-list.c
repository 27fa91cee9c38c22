/* Lists one page of a session's live workspace. */
#include "base/buf.h"
#include "base/fd.h"
#include "inside/archiver/live-walk.h"
#include "inside/archiver/live.h"
#include "inside/archiver/pack.h"
#include "inside/live/location.h"

typedef struct Lister {
    const char *after;
    uint64_t room; /* how many more entries the page takes */
    bool with_details, with_totals;
    Buf report;
    ListedPage page;
} Lister;

static void lister_done(Lister *l) {
    buf_done(&l->report);
}

static int list_entry(const LiveEntry *entry, void *context) {
    Lister *l = context;
    bool is_file = S_ISREG(entry->st.st_mode);

    if (!is_file && !l->with_details)
        return HANDLER_OK;
    l->page.total++;
    l->page.total_bytes += is_file ? (uint64_t) entry->st.st_size : 0;
    if (strcmp(entry->path, l->after) <= 0)
        return HANDLER_OK;
    if (l->room == 0 || l->report.length >= PAGE_MAX_BYTES) {
        l->page.has_more = true;
        return l->with_totals ? HANDLER_OK : WALK_DONE;
    }

    ParcelHeader header = parcel_header_of(entry->path, &entry->st, entry->target);
    buf_append(&l->report, &header, sizeof header);
    buf_append_string(&l->report, entry->path);
    buf_append_string(&l->report, entry->target ?: "");
    l->room--;
    return HANDLER_OK;
}

int live_list(const char *prefix, const char *after, uint64_t limit, bool with_details, bool with_totals) {
    autodone(lister) Lister l = { after, limit, with_details, with_totals };

    int status = live_walk(&(LiveWalk){ prefix, with_totals ? "" : after, true, list_entry, &l });
    if (status != HANDLER_OK)
        return status;
    buf_append(&l.report, &l.page, sizeof l.page);
    return fd_write_all(FD_REPORT, l.report.data, l.report.length) < 0 ? complain_of("list", prefix)
                                                                       : HANDLER_OK;
}

/* artifact_list gives one page of a session's live workspace, in the form of the control listArtifacts. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "shared/sandbox-wire/parcel.h"
#include "supervisor/operations/kinds/files.h"
#include "supervisor/operations/listing.h"

/* A workspace has no index, so its totals take a walk through all of it. A page that continues a listing
 * within this time repeats the totals of the page before, and walks only through its own entries. */
#define TOTALS_KEPT_USEC (60 * USEC_PER_SEC)
#define LISTINGS_KEPT 8

typedef struct KnownTotals {
    Hash next_page; /* stands for the arguments with which the listing goes on */
    uint64_t expires_usec;
    uint64_t count, bytes;
} KnownTotals;

/* A supervisor serves only one session. */
static KnownTotals kept[LISTINGS_KEPT];

static Hash name_page(const Arguments *args, const char *after) {
    autofree char *text = xasprintf("%d %zu %s%s", args->details, strlen(args->prefix), args->prefix, after);
    return hash_bytes(text, strlen(text));
}

/* Returns NULL if the totals must be counted. */
static KnownTotals *take_totals(const Arguments *args) {
    Hash page = name_page(args, args->after ?: "");

    for (KnownTotals *t = kept; t < kept + LISTINGS_KEPT; t++)
        if (streq(t->next_page.text, page.text) && now_usec() < t->expires_usec) {
            KnownTotals *taken = memcpy(new0(KnownTotals), t, sizeof *t);
            *t = (KnownTotals){ 0 };
            return taken;
        }
    return NULL;
}

static void keep_totals(const Arguments *args, const char *next, const ListedPage *page) {
    Hash next_page = name_page(args, next);
    KnownTotals *slot = kept;

    for (KnownTotals *t = kept; t < kept + LISTINGS_KEPT && !streq(slot->next_page.text, next_page.text); t++)
        if (t->expires_usec < slot->expires_usec || streq(t->next_page.text, next_page.text))
            slot = t;
    *slot = (KnownTotals){ next_page, now_usec() + TOTALS_KEPT_USEC, page->total, page->total_bytes };
}

static int compose(Operation *op, JobDraft *job) {
    const Arguments *args = &op->dispatch.args;

    op->work_state = take_totals(args);
    files_start_archiver(job, ARCHIVER_LIST, args->prefix);
    strv_add(&job->arguments, args->after ?: "");
    strv_addf(&job->arguments, "%" PRIu64, args->limit);
    strv_add_all(&job->arguments, args->details ? "1" : "0", op->work_state ? "0" : "1");
    return 0;
}

/* Returns how many bytes the entry took, or 0 if it is not one that a run could have. */
static size_t add_entry(const char *data, size_t length, bool with_details, Json *list) {
    ParcelHeader h;

    if (length < sizeof h)
        return 0;
    memcpy(&h, data, sizeof h);
    size_t left = length - sizeof h, target_bytes = S_ISLNK(h.mode) ? h.content_bytes : 0;
    if (h.path_bytes > left || target_bytes > left - h.path_bytes)
        return 0;

    autofree char *path = xmemdup0(data + sizeof h, h.path_bytes);
    autofree char *target = S_ISLNK(h.mode) ? xmemdup0(data + sizeof h + h.path_bytes, target_bytes) : NULL;
    if (artifact_path_fault(path))
        return 0;
    const Entry entry = { path, h.mode, h.content_bytes, { h.modified_sec, h.modified_nsec }, target };
    json_append(list, listing_describe(&entry, with_details));
    return sizeof h + h.path_bytes + target_bytes;
}

static void take_payload(Operation *op) {
    const Arguments *args = &op->dispatch.args;
    const KnownTotals *known = op->work_state;
    ListedPage page;

    if (!files_take_trailer(op, &page, sizeof page))
        return;
    autoptr(json) Json *payload = json_new_object();
    Json *list = json_set_array(payload, "artifacts");
    for (size_t at = 0, taken; at < op->report.length; at += taken) {
        taken = add_entry(op->report.data + at, op->report.length - at, args->details, list);
        if (taken == 0 || list->count > args->limit) {
            files_blame_report(op);
            return;
        }
    }

    const char *next =
        page.has_more && list->count > 0 ? json_string(json_get(list->items[list->count - 1], "path")) : NULL;
    if (known)
        page = (ListedPage){ known->count, known->bytes };
    if (next)
        keep_totals(args, next, &page);
    json_set_u64(payload, "total", page.total);
    json_set_u64(payload, "totalBytes", page.total_bytes);
    json_set_string(payload, "next", next);
    op->payload = move_ptr(&payload);
}

const Work artifact_list_step = { .compose = compose, .judge = files_judge, .take_payload = take_payload };

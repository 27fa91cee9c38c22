#include "supervisor/operations/listing.h"

#include "base/alloc.h"
#include "base/text.h"

static void add_details(const Entry *entry, Json *item) {
    autofree char *mode = xasprintf("%04o", entry->mode & MODE_KEPT_BITS);
    autofree char *saved_by = xmemdup0(entry->saved_by, sizeof entry->saved_by);
    autodone(buf) Buf target = { 0 };

    json_set_string(item, "type", entry_type_name(entry));
    json_set_string(item, "mode", mode);
    json_set_string(item, "savedBy", *saved_by ? saved_by : NULL);
    if (!entry->target)
        return;
    utf8_repair(entry->target, strlen(entry->target), &target);
    json_set_string(item, "target", buf_string(&target));
}

Json *listing_describe(const Entry *entry, bool with_details) {
    Json *item = json_new_object();

    json_set_string(item, "path", entry->path);
    json_set_u64(item, "bytes", S_ISREG(entry->mode) ? entry->bytes : 0);
    json_set_bool(item, "executable", S_ISREG(entry->mode) && entry->mode & S_IXUSR);
    /* Code in a sandbox chose this time, so it is clamped before it is multiplied. */
    uint64_t seconds =
        entry->modified.tv_sec < 0 ? 0 : min_u64((uint64_t) entry->modified.tv_sec, UINT64_C(1) << 40);
    json_set_u64(item, "modifiedMs", seconds * 1000 + (uint64_t) entry->modified.tv_nsec / 1000000);
    if (with_details)
        add_details(entry, item);
    return item;
}

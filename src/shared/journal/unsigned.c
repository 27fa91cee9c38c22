#include "shared/journal/unsigned.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "shared/journal/spool-file.h"
#include "shared/protocol/names.h"

void record_leave_unsigned(const char *runtime_dir, const Json *record) {
    autofree char *record_id = id_generate(UNSIGNED_ID_PREFIX);
    autofree char *path = xasprintf("%s/" UNSIGNED_RECORDS_DIR, runtime_dir);
    const JournalEntry entry = { record_id, clock_usec(CLOCK_REALTIME), record };
    autodone(strv) Strv waiting = { 0 };

    /* The entry is sent first, so that the registry does not find the copy and send that as well. */
    journal_offer(&entry);
    autoclose int dir_fd = dir_open_at(AT_FDCWD, path);
    if (dir_fd >= 0 && dir_list(dir_fd, &waiting) >= 0 && waiting.count < UNSIGNED_RECORDS_MAX)
        (void) spool_file_write(dir_fd, &entry);
}

#include "shared/journal/search.h"

#include <pwd.h>

#include "shared/host/settings.h"
#include "shared/journal/journal.h"

int journal_own_matches(Strv *matches, bool with_chains, Error *err) {
    static const char *const writers[] = { REGISTRY_USER, SERVICE_USER };

    for (size_t i = 0; i < ELEMENTS(writers); i++) {
        const struct passwd *user = getpwnam(writers[i]);
        if (!user)
            return refuse(err, -ESRCH, "the sandbox is not installed here (there is no user %s); try --dev",
                          writers[i]);
        strv_addf(matches, "_UID=%u", user->pw_uid);
    }
    strv_add(matches, "MESSAGE_ID=" RECORD_MESSAGE_ID);
    if (with_chains)
        strv_add(matches, "MESSAGE_ID=" CHAIN_MESSAGE_ID);
    return 0;
}

int journal_open(int other_files, sd_journal **ret, Error *err) {
    autoptr(journal) sd_journal *journal = NULL;

    int r = sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM | other_files);
    if (r < 0)
        return fail(err, r, "open the journal");
    /* sd-journal silently skips the files that we may not open, which would look like an empty log. */
    if (sd_journal_next(journal) <= 0)
        return refuse(err, -EACCES,
                      "cannot read the system journal: be root, or in the group systemd-journal");
    *ret = move_ptr(&journal);
    return 0;
}

int journal_select(sd_journal *journal, const Strv *matches) {
    sd_journal_flush_matches(journal);
    STRV_FOREACH (match, matches) {
        int r = sd_journal_add_match(journal, match, 0);
        if (r < 0)
            return r;
    }
    return sd_journal_seek_head(journal);
}

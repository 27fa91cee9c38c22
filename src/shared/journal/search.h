/* Finds our records in the system journal. */
#pragma once

#include <systemd/sd-journal.h>

#include "base/error.h"
#include "base/strv.h"

DEFINE_AUTOPTR(sd_journal, journal, sd_journal_close)

/* Adds the matches that every record of ours has. Any process can log with our message id, so these include
 * _UID, which journald sets and a sender cannot forge. The records of sessions' openings, steps and saves
 * match only if with_chains is set. */
int journal_own_matches(Strv *matches, bool with_chains, Error *err);

/* Opens the system journal, with any other files that these SD_JOURNAL_ flags name. Fails if the caller may
 * read none of them. */
int journal_open(int other_files, sd_journal **ret, Error *err);
/* Shows only the entries with these FIELD=VALUE matches from now on, and goes to before the first of them. */
int journal_select(sd_journal *journal, const Strv *matches);

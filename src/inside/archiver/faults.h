/* The codes with which tree-archiver refuses an archive. None of them
 * is an error that the calls which unpack a tree can give. */
#pragma once

#include "base/error.h"

enum {
    FAULT_BAD_ARCHIVE = -EBADMSG,
    FAULT_BAD_PATH = -EDESTADDRREQ,
    FAULT_TOO_LARGE = -E2BIG,
    FAULT_ZIP_TOO_LARGE = -EMSGSIZE,
};

/* Returns the exit status for a code. For a failure, it also writes the message to standard error. */
int handler_status_of(int code, const Error *err);

#define refuse_cut_off(err) refuse(err, FAULT_BAD_ARCHIVE, "the archive is cut off; send it again, whole")
/* The cause is the text that libarchive or zlib gave, or NULL. */
#define refuse_damaged(err, cause) \
    refuse(err, FAULT_BAD_ARCHIVE, "the archive is damaged: %s", (cause) ?: "it cannot be read")

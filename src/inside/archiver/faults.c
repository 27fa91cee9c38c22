#include "inside/archiver/faults.h"

#include <stdio.h>

#include "shared/sandbox-wire/wire.h"

int handler_status_of(int code, const Error *err) {
    if (code < 0)
        (void) fprintf(stderr, "%s\n", err->message);

    switch (code) {
    case FAULT_BAD_ARCHIVE:
        return HANDLER_BAD_ARCHIVE;
    case FAULT_BAD_PATH:
        return HANDLER_BAD_PATH;
    case FAULT_TOO_LARGE:
        return HANDLER_TOO_LARGE;
    case FAULT_ZIP_TOO_LARGE:
        return HANDLER_NO_SCRATCH;
    case -ENOSPC:
    case -EDQUOT:
        return HANDLER_NO_SPACE;
    default:
        return code < 0 ? HANDLER_BROKEN : HANDLER_OK;
    }
}

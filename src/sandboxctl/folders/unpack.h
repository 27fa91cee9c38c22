/* Reads a tar archive from a server, and hands its entries to a LocalMerge. The archive is not trusted. */
#pragma once

#include "sandboxctl/folders/merge.h"
#include "sandboxctl/folders/pump.h"

typedef struct Unpack {
    LocalMerge *merge;
    const char *folder; /* where the archive's top goes, relative to the merge's top; may be empty */
    const Nodes *only;  /* if set, a sorted list of the paths to take; the other entries are passed over */
} Unpack;

/* A PumpWork for an Unpack. libarchive must have been loaded. */
int unpack_read(void *unpack, int archive_fd, Gauge *gauge, Error *err);

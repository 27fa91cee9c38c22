/* Packs a local folder as a tar archive, with its links, modes and times. */
#pragma once

#include "sandboxctl/folders/node.h"
#include "sandboxctl/folders/pump.h"

typedef struct Pack {
    const char *name; /* of the folder, for messages */
    int fd;           /* of the folder; the caller owns it */
    Nodes nodes;
    uint64_t total_bytes;
} Pack;

/* Lists what the folder holds, so that its size is known and a name that a run cannot keep is refused before
 * anything is sent. Sockets, FIFOs and devices are left out, with a notice. No link is followed. */
int pack_scan(Pack *pack, Error *err);
/* A PumpWork that writes the archive of its context, a scanned Pack. After a failure it writes nothing more,
 * so the archive then lacks its end marker. */
int pack_write(void *context, int archive_fd, Gauge *gauge, Error *err);
void pack_done(Pack *pack);

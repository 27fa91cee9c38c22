/* A parcel holds a copy of one folder of a run in a single file. For tree_read, the supervisor writes it
 * under the run's lock, and the handler turns it into a tar archive. So a slow client holds up no writer, and
 * the sandbox sees nothing else of the store.
 *
 * It is a series of entries in the order of their paths, which puts a folder before its contents. Each is a
 * ParcelHeader, then the path, then a file's content or a link's target. Neither text ends with a NUL. Paths
 * are relative to the folder. The folder itself comes first, as ".", unless it is the whole run. */
#pragma once

#include <stdint.h>

typedef struct ParcelHeader {
    uint64_t content_bytes;
    int64_t modified_sec;
    uint32_t modified_nsec;
    uint32_t mode; /* the type and the permission bits, as in st_mode */
    uint64_t path_bytes;
} ParcelHeader;

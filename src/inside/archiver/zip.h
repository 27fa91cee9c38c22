/* What a zip needs beyond a tar. Its modes and links are in the central directory at its end, so it is first
 * copied to a file. And a zip from Windows has neither Unix modes nor, always, Unix names. */
#pragma once

#include <archive.h>
#include <iconv.h>

#include "inside/archiver/upload.h"

typedef struct Zip {
    int fd;
    bool is_from_unix;
    iconv_t from_cp437; /* NULL until a name needs it */
} Zip;

bool zip_is_recognised(const Upload *upload);
/* Copies the whole upload into INSIDE_TMP, which is not saved, and makes the archive read that copy. */
int zip_open(Zip *zip, Upload *upload, struct archive *archive, Error *err);
/* Returns an entry's name in UTF-8, with slashes between its parts. */
int zip_decode_name(Zip *zip, const char *name, char **ret, Error *err);
mode_t zip_decode_mode(const Zip *zip, mode_t mode);
void zip_done(Zip *zip);

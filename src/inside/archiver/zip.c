#include "inside/archiver/zip.h"

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"
#include "shared/sandbox-wire/wire.h"

#define MAGIC_BYTES 4
#define ENTRY_MAGIC "PK\3\4"
#define DIRECTORY_RECORD_MAGIC "PK\1\2"
#define DIRECTORY_END_MAGIC "PK\5\6" /* A zip with no entries starts with this. */

/* Where a directory record names the system that made its entry, and the number that stands for Unix. */
#define SYSTEM_OFFSET 5
#define SYSTEM_UNIX 3

#define BLOCK_BYTES (64 * KIB)

bool zip_is_recognised(const Upload *upload) {
    return upload_starts_with(upload, ENTRY_MAGIC) || upload_starts_with(upload, DIRECTORY_END_MAGIC);
}

static int copy_upload(int fd, Upload *upload, Error *err) {
    const void *block;
    ssize_t n;

    while ((n = upload_read(upload, &block, err)) > 0) {
        int r = fd_write_all(fd, block, (size_t) n);
        if (r == -ENOSPC || r == -EDQUOT)
            return refuse(err, FAULT_ZIP_TOO_LARGE,
                          "the zip does not fit in the workspace's space for temporary files; send a tar "
                          "archive, which needs none");
        if (r < 0)
            return fail(err, r, "copy the zip");
    }
    return (int) n;
}

/* Returns whether every entry was made on Unix. libarchive does not tell, so this looks at the last records
 * of the directory. It stops at the end of another zip, which can only be a file that this one holds. */
static bool is_from_unix(int fd, uint64_t bytes) {
    static char tail[BLOCK_BYTES];
    unsigned ends_seen = 0;

    ssize_t length = pread(fd, tail, sizeof tail, (off_t) (bytes - min_u64(bytes, sizeof tail)));
    for (ssize_t at = length - SYSTEM_OFFSET - 1; at >= 0 && ends_seen < 2; at--) {
        ends_seen += memcmp(tail + at, DIRECTORY_END_MAGIC, MAGIC_BYTES) == 0;
        if (memcmp(tail + at, DIRECTORY_RECORD_MAGIC, MAGIC_BYTES) == 0 &&
            tail[at + SYSTEM_OFFSET] != SYSTEM_UNIX)
            return false;
    }
    return true;
}

int zip_open(Zip *zip, Upload *upload, struct archive *archive, Error *err) {
    bool is_empty = upload_starts_with(upload, DIRECTORY_END_MAGIC);

    zip->fd = open(INSIDE_TMP, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (zip->fd < 0)
        return fail(err, -errno, "create a file for the zip");
    int r = copy_upload(zip->fd, upload, err);
    if (r < 0)
        return r;
    if (lseek(zip->fd, 0, SEEK_SET) < 0)
        return fail(err, -errno, "rewind the zip");
    zip->is_from_unix = is_from_unix(zip->fd, upload->bytes);

    /* The streaming reader would accept a zip that has lost its directory, but only it reads an empty one. */
    r = is_empty ? archive_read_support_format_zip_streamable(archive)
                 : archive_read_support_format_zip_seekable(archive);
    if (r != ARCHIVE_OK || archive_read_open_fd(archive, zip->fd, BLOCK_BYTES) != ARCHIVE_OK)
        return refuse(err, FAULT_BAD_ARCHIVE,
                      "the zip has no central directory at its end, so it is cut off or damaged");
    return 0;
}

static int decode_cp437(Zip *zip, const char *name, char **ret, Error *err) {
    size_t length = strlen(name), room = 3 * length; /* No character of CP437 takes more bytes in UTF-8. */
    autofree char *decoded = xcalloc(room + 1, 1);
    char *in = (char *) name, *out = decoded;

    if (!zip->from_cp437) {
        iconv_t converter = iconv_open("UTF-8", "CP437");
        if ((intptr_t) converter == -1)
            return fail(err, -errno, "load the character set CP437");
        zip->from_cp437 = converter;
    }
    if (iconv(zip->from_cp437, &in, &length, &out, &room) == (size_t) -1)
        return fail(err, -errno, "decode a name from CP437");
    *ret = move_ptr(&decoded);
    return 0;
}

/* The format says that a name is in CP437 unless a flag says UTF-8. But macOS writes UTF-8 without the flag,
 * and a real name in CP437 is hardly ever valid UTF-8. */
int zip_decode_name(Zip *zip, const char *name, char **ret, Error *err) {
    char *decoded = NULL;

    if (zip->is_from_unix || utf8_is_valid(name, strlen(name)))
        decoded = xstrdup(name);
    else if (decode_cp437(zip, name, &decoded, err) < 0)
        return -EIO;

    /* Some tools on Windows put backslashes between a name's parts. libarchive mends only the names that it
     * can decode, and may have added a final slash to the others. */
    bool has_inner_slash = strcspn(decoded, "/") + 1 < strlen(decoded);
    for (char *c = decoded; !zip->is_from_unix && !has_inner_slash && (c = strchr(c, '\\'));)
        *c = '/';
    *ret = decoded;
    return 0;
}

/* For an entry that has no Unix mode, libarchive makes up one that lets the group write. unzip, with the
 * usual umask, does not. */
mode_t zip_decode_mode(const Zip *zip, mode_t mode) {
    return zip->is_from_unix ? mode : mode & ~(mode_t) 022;
}

void zip_done(Zip *zip) {
    close_fd(&zip->fd);
    if (zip->from_cp437)
        iconv_close(zip->from_cp437);
}

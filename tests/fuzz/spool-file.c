/* A file of the spool, and the entry that journald is sent for it. */
/* Links: journal */

#include "shared/journal/spool-file.h"

#include <assert.h>
#include <endian.h>
#include <sys/socket.h>

#include "base/text.h"
#include "fuzz.h"

static int sockets[2];

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv) {
    if (socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets) < 0)
        abort();
    return 0;
}

/* Reads the datagram as journald does, and counts its fields with this name. */
static unsigned count_fields(const char *at, const char *end, const char *name) {
    unsigned count = 0;

    while (at < end) {
        size_t name_length = strspn(at, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
        count += name_length == strlen(name) && startswith(at, name);
        at += name_length;

        uint64_t length;
        if (*at++ == '=')
            length = strcspn(at, "\n");
        else {
            assert(at[-1] == '\n');
            memcpy(&length, at, sizeof length);
            length = le64toh(length);
            at += sizeof length;
        }
        assert(length < (uint64_t) (end - at) && at[length] == '\n');
        at += length + 1;
    }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const once[] = { "MESSAGE", "MESSAGE_ID", "PRIORITY", "SANDBOX_RECORD_ID",
                                        "SANDBOX_EVIDENCE" };
    static char datagram[256 * KIB];
    autodone(spool_file) SpoolFile file = { 0 };

    int r = spool_file_parse("00000000000000042-abc", (const char *) data, size, &file);
    assert(r == 0 || r == -EBADMSG);
    if (r < 0)
        return 0;

    /* An entry that could not be sent would stay in the spool for ever. */
    r = journal_replay(sockets[0], &file.entry, 0);
    assert(r == 0);
    ssize_t length = recv(sockets[1], datagram, sizeof datagram - 1, 0);
    assert(length > 0);
    datagram[length] = '\0';

    for (size_t i = 0; i < ELEMENTS(once); i++)
        assert(count_fields(datagram, datagram + length, once[i]) == 1);
    assert(count_fields(datagram, datagram + length, "SANDBOX_RECEIPT") == (file.entry.receipt != NULL));
    return 0;
}

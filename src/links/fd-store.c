#include "links/fd-store.h"

#include <limits.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "base/alloc.h"

#define NAME_PREFIX "link-"

/* Both descriptors of a link are stored under this name. A later version must still be able to read it. */
static char *name_of(const Pair *pair) {
    return xasprintf(NAME_PREFIX "%08" PRIx32 "-%d", pair->subnet, pair->index);
}

static bool parse_name(const char *name, Pair *ret) {
    const char *numbers = startswith(name, NAME_PREFIX);
    char *end;

    if (!numbers)
        return false;
    unsigned long subnet = strtoul(numbers, &end, 16);
    unsigned long index = *end == '-' ? strtoul(end + 1, &end, 10) : 0;
    if (*end || subnet > UINT32_MAX || index == 0 || index > INT_MAX)
        return false;
    *ret = (Pair){ (uint32_t) subnet, (int) index, -1 };
    return true;
}

/* By default systemd would drop the connection when the supervisor hangs up. If we are down at that moment,
 * our successor still has to see the hang-up, so FDPOLL=0 turns that off. */
int fd_store_add(int connection_fd, const Pair *pair, Error *err) {
    autofree char *name = name_of(pair), *state = xasprintf("FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
    const int fds[] = { connection_fd, pair->rules_fd };

    int r = sd_pid_notify_with_fds(0, false, state, fds, ELEMENTS(fds));
    return r < 0 ? fail(err, r, "store the link's descriptors with systemd") : 0;
}

/* If this fails, the next process finds a link that is gone, and removes the name then. */
void fd_store_remove(const Pair *pair) {
    autofree char *name = name_of(pair);
    (void) sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", name);
}

static int find_fd(char *const *names, const char *name, int family) {
    for (int i = 0; names[i]; i++)
        if (streq(names[i], name) && sd_is_socket(SD_LISTEN_FDS_START + i, family, 0, -1) > 0)
            return SD_LISTEN_FDS_START + i;
    return -1;
}

int fd_store_recover(char *const *names, StoredLinkHandler handler, void *context) {
    for (int i = 0; names[i]; i++) {
        int fd = SD_LISTEN_FDS_START + i;
        Pair pair;

        if (!parse_name(names[i], &pair) || sd_is_socket(fd, AF_UNIX, 0, -1) <= 0)
            continue;
        pair.rules_fd = find_fd(names, names[i], AF_NETLINK);
        int r = handler(context, fd, &pair);
        if (r < 0)
            return r;
    }
    return 0;
}

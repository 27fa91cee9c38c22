/* For the deny battery's control: links get no firewall rules, at either end. Never installed; run it only in
 * a disposable machine. */
#include "shared/link/firewall.h"
#include "wrap.h"

WRAP(firewall_load_sandbox);
WRAP(firewall_load_host);

int wrap_firewall_load_sandbox(UNUSED int fd, UNUSED const Endpoints *ends, UNUSED Error *err) {
    return 0;
}

int wrap_firewall_load_host(UNUSED int fd, UNUSED int link_index, UNUSED const Endpoints *ends,
                            UNUSED Error *err) {
    return 0;
}

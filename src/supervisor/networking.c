#include "supervisor/networking.h"

#include "base/alloc.h"
#include "network/network.h"

struct Networking {
    Network *network;
};

int networking_admit(const Supervisor *s, const Shape *shape, Verdict *verdict) {
    if (shape->network == NETWORK_OFF)
        return 0;
    if (s->settings.proxy_port == 0)
        return reject(verdict, REASON_PROXY_ONLY_UNAVAILABLE,
                      "proxy-only is not enabled on this host; see `sandboxctl setup --proxy-only`");
    return verdict_blame(verdict, REASON_PROXY_ONLY_UNAVAILABLE, network_check_privilege(&verdict->err));
}

int networking_prepare(Supervisor *s, const Plan *plan, pid_t init_pid, int init_pidfd, Networking **ret,
                       Verdict *verdict) {
    if (plan->network == NETWORK_OFF)
        return 0;

    Networking *n = *ret = new0(Networking);
    autofree char *program = settings_program(&s->settings, "humanwork-sandbox-egress");
    NetworkSetup setup = { init_pid, init_pidfd, .port = (uint16_t) s->settings.proxy_port,
                           .proxy_program = program, .cgroup_fd = -1 };

    int r = registry_lease_subnet(s->registry, &setup.subnet, &verdict->err);
    if (r >= 0)
        r = network_prepare(&setup, &n->network, &verdict->err);
    return verdict_blame(verdict, REASON_PROXY_ONLY_UNAVAILABLE, r);
}

int networking_start(Networking *n, const Json *rules, UNUSED Strv *environment, Verdict *verdict) {
    if (network_drop_privilege(&verdict->err) < 0)
        return verdict_blame(verdict, REASON_SANDBOX_SETUP_FAILED, -EPERM);
    return n ? verdict_blame(verdict, REASON_PROXY_ONLY_UNAVAILABLE,
                             network_start(n->network, rules, &verdict->err))
             : 0;
}

int networking_finish(Networking *n, Error *err) {
    return n && n->network ? network_finish(n->network, err) : 0;
}

void networking_report(const Networking *n, Json *result) {
    if (!n || !n->network)
        return;
    json_set(result, "proxy", network_report(n->network));
    json_set(json_get(result, "denials"), "egress", network_denials(n->network));
}

void networking_free(Networking *n) {
    if (n)
        network_free(n->network);
    free(n);
}

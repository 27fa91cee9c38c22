/* Proxy-only networking, as steps in the life of a sandbox. With network "off" they only give up
 * CAP_NET_ADMIN. */
#pragma once

#include "supervisor/instance/supervisor.h"

typedef struct Networking Networking;

/* While sandbox-init waits at the gate. Sets *ret only for proxy-only, and then even if it fails. */
int networking_prepare(Supervisor *s, const Plan *plan, pid_t init_pid, int init_pidfd, Networking **ret,
                       Verdict *verdict);
/* Before a launch, for a shape that this host cannot serve at all. */
int networking_admit(const Supervisor *s, const Shape *shape, Verdict *verdict);
/* Just before go, for every operation. Lets the proxy serve, and tells the program where it is. */
int networking_start(Networking *n, const Json *rules, Strv *environment, Verdict *verdict);
/* Once the sandbox's processes are gone. */
int networking_finish(Networking *n, Error *err);
/* Sets proxy and denials.egress. */
void networking_report(const Networking *n, Json *result);
void networking_free(Networking *n);

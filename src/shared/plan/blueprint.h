/* Everything needed to launch one shape of sandbox: it gathers the facts from the host, and calls the
 * planner. The programs that are copied in stay open, so the bytes that were hashed are the bytes that run.
 */
#pragma once

#include "shared/plan/plan.h"
#include "shared/seccomp/filter.h"

typedef struct Blueprint {
    Grant grant;
    PlanFacts facts;
    Filter filter;
    int bwrap_fd;
    bool bwrap_is_packaged; /* and not a wrapper or a build elsewhere, whose needs we do not know */
    int *program_fds;       /* one for each of the layout's programs */
    size_t program_fd_count;
    Stamps stamps;           /* of all that it was made from, the policy aside */
    Stamps mounted_programs; /* bwrap opens these by their paths, so they must still hold after the launch */
    Plan plan;
} Blueprint;

/* Refuses a shape that the policy does not permit, and a host that lacks one of its parts. build_id only
 * keeps one build from using what another has cached. */
int blueprint_make(const Settings *settings, int cache_fd, const Hash *build_id, const Policy *policy,
                   const Shape *shape, Blueprint **ret, Verdict *verdict);
void blueprint_free(Blueprint *b);
DEFINE_AUTOPTR(Blueprint, blueprint, blueprint_free)

/* Whether it is what blueprint_make() would give now for this shape. */
bool blueprint_serves(const Blueprint *b, const Policy *policy, const Shape *shape);

/* The hash of one of our programs in the sandbox. */
const Hash *blueprint_program_hash(const Blueprint *b, const char *path);

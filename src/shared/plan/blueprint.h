/* A blueprint has everything that is needed to launch one shape of sandbox. Making one gathers the facts from
 * the host, and gives them to the planner. The programs that will be copied into the sandbox stay open, so
 * the bytes that run are the bytes that were hashed. */
#pragma once

#include "shared/plan/plan.h"
#include "shared/seccomp/filter.h"

typedef struct Blueprint {
    Grant grant;
    PlanFacts facts;
    Filter filter;
    int bwrap_fd;
    bool bwrap_is_packaged; /* It is the distribution's, so we know which folders it needs. */
    int *program_fds;       /* one for each of the layout's programs */
    size_t program_fd_count;
    Stamps stamps;           /* of every file that it was made from, except the policy's */
    Stamps mounted_programs; /* bwrap mounts these by path, so they are checked again after the launch */
    Plan plan;
} Blueprint;

/* Refuses a shape that the policy does not permit, or for which this host lacks a part. build_id only keeps
 * one build from using what another has cached. */
int blueprint_make(const Settings *settings, int cache_fd, const Hash *build_id, const Policy *policy,
                   const Shape *shape, Blueprint **ret, Verdict *verdict);
void blueprint_free(Blueprint *b);
DEFINE_AUTOPTR(Blueprint, blueprint, blueprint_free)

/* Returns whether blueprint_make() would give an equal blueprint now for this shape. */
bool blueprint_serves(const Blueprint *b, const Policy *policy, const Shape *shape);

/* Returns the hash of one of our own programs, given its path in the sandbox. */
const Hash *blueprint_program_hash(const Blueprint *b, const char *path);

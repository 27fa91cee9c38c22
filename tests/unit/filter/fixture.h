/* The shipped policy, and a BPF evaluator that needs no kernel, so that any architecture can be checked. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>

#include "shared/sandbox-wire/wire.h"
#include "shared/seccomp/filter.h"
#include "support.h"

/* How many of the shipped files an operation uses. */
enum {
    PROFILE_BASE = 1,
    PROFILE_PROGRAM,
    PROFILE_BROWSER,
};

const FilterSource *shipped_sources(void);
Filter shipped_filter(size_t profile, const char *arch);

struct sock_fprog first_program(const Filter *filter);
struct sock_fprog stacked_program(const Filter *filter);
bool filter_knows(const Filter *filter, int number);

uint32_t evaluate(struct sock_fprog program, const struct seccomp_data *call);

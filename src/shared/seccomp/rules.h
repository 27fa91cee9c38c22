/* Policy files, read into a flat list of rules for one architecture. */
#pragma once

#include "shared/seccomp/filter.h"

#define RULE_ARGUMENTS 6

/* Constraints see only an argument's low 32 bits. The kernel ignores the rest of a flag word, an ioctl
 * number or a pid, so a comparison of all 64 could be dodged by setting one of them. */
typedef struct Match {
    uint32_t mask; /* 0: any value */
    uint32_t value;
} Match;

typedef struct SyscallRule {
    int number;      /* on the list's architecture */
    uint32_t action; /* a SECCOMP_RET_ value */
    Match arguments[RULE_ARGUMENTS];
    size_t source, offset; /* where it was written */
} SyscallRule;

typedef struct Rules {
    uint32_t arch; /* an AUDIT_ARCH_ value */
    SyscallRule *items;
    size_t count;
} Rules;

/* Afterwards no call matches two rules with different actions, exceptions aside. */
int rules_read(const FilterSource *sources, size_t count, const char *arch, Rules *ret, Error *err);
void rules_done(Rules *rules);
/* Calls above this one are newer than the policy. */
int rules_last_number(const Rules *rules);

bool rule_refuses(const SyscallRule *rule);
/* A refusal with constraints, which holds whatever other rules allow. */
bool rule_is_exception(const SyscallRule *rule);

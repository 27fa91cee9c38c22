/* Compiles seccomp policy files into the two programs that confine a sandbox. docs/security.md has the
 * format.
 *
 * The first program needs nobody's help: it answers a refused call with SECCOMP_RET_TRACE, which is ENOSYS
 * where nothing may trace. The second is the first with those answers sent to a listener instead, which only
 * counts them and picks the errno. So both refuse the same calls, and losing the listener opens nothing. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct FilterSource {
    const char *name;
    const char *data;
    size_t length;
} FilterSource;

typedef struct Filter {
    Buf program;  /* BPF for bwrap --seccomp */
    Buf refusals; /* a RefusalTable (inside/wire.h), followed by the BPF that sandbox-init stacks */
} Filter;

/* Later sources build on earlier ones. arch is "x86_64", "aarch64", or NULL for this machine's. A mistake in
 * a source is reported as "name:line: cause". */
int filter_compile(const FilterSource *sources, size_t count, const char *arch, Filter *ret, Error *err);
void filter_done(Filter *f);

/* The name of a call on this machine's architecture, or "syscall_N". The caller frees it. */
char *filter_syscall_name(uint64_t number);

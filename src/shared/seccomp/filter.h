/* Compiles seccomp policy files into the two BPF programs that confine a sandbox. docs/security.md describes
 * the files.
 *
 * bwrap loads the first program. It answers a refused call with SECCOMP_RET_TRACE, and since a sandbox has no
 * tracer, the call fails with ENOSYS. sandbox-init stacks the second program on top. That is a copy which
 * sends the same calls to a listener, so that sandbox-init can count them and choose the errno. Both programs
 * refuse the same calls, so losing the listener allows nothing more. */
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
    Buf refusals; /* a RefusalTable (sandbox-wire/wire.h), then the BPF that sandbox-init stacks */
} Filter;

/* A later source may override the rules of an earlier one. arch is "x86_64", "aarch64", or NULL for this
 * machine's. A mistake in a source is reported as "name:line: cause". */
int filter_compile(const FilterSource *sources, size_t count, const char *arch, Filter *ret, Error *err);
/* The same for this machine, but the second program also sends shmget() to sandbox-init, which caps it. */
int filter_compile_for_session(const FilterSource *sources, size_t count, Filter *ret, Error *err);
void filter_done(Filter *f);

/* The name of a call on this machine's architecture, or "syscall_N". The caller frees it. */
char *filter_syscall_name(uint64_t number);

/* libseccomp, loaded on first use: an operation needs it only if its filter is not cached, or to name a
 * refused call. */
#pragma once

#include <seccomp.h>

#include "base/error.h"

// clang-format off
#define LIBSECCOMP_FUNCTIONS(X) \
    X(arch_add) X(arch_native) X(arch_remove) X(attr_set) X(export_bpf) X(init) X(release) \
    X(rule_add_array) X(syscall_resolve_name) X(syscall_resolve_name_arch) X(syscall_resolve_num_arch)
// clang-format on

typedef struct Libseccomp {
#define X(name) __typeof__(seccomp_##name) *name;
    LIBSECCOMP_FUNCTIONS(X)
#undef X
} Libseccomp;

/* Usable once libseccomp_load() has succeeded. */
extern Libseccomp libseccomp;

int libseccomp_load(Error *err);

/* libnftnl, loaded on first use: only proxy-only needs it, and every operation waits for what is linked. */
#pragma once

#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>

#include "base/error.h"

// clang-format off
#define LIBNFTNL_FUNCTIONS(X) \
    X(batch_begin) X(batch_end) X(chain_alloc) X(chain_free) X(chain_nlmsg_build_payload) \
    X(chain_set_s32) X(chain_set_str) X(chain_set_u32) X(expr_alloc) X(expr_set) X(expr_set_u32) \
    X(expr_set_u8) X(nlmsg_build_hdr) X(rule_add_expr) X(rule_alloc) X(rule_free) \
    X(rule_nlmsg_build_payload) X(rule_set_str) X(table_alloc) X(table_free) \
    X(table_nlmsg_build_payload) X(table_set_str) X(table_set_u32)
// clang-format on

typedef struct Libnftnl {
#define X(name) __typeof__(nftnl_##name) *name;
    LIBNFTNL_FUNCTIONS(X)
#undef X
} Libnftnl;

/* Usable once libnftnl_load() has succeeded. */
extern Libnftnl libnftnl;

int libnftnl_load(Error *err);

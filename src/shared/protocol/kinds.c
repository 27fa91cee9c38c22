#include "shared/protocol/kinds.h"

#include "shared/sandbox-wire/wire.h"

#define KIND_ROW(enumerator, kind_name, ...) [enumerator] = { .name = #kind_name, __VA_ARGS__ },

const Kind kinds[OP_COUNT] = { OPERATION_KINDS(KIND_ROW) };

OperationKind kind_from_name(const char *name) {
    OperationKind kind = 0;
    while (kind < OP_COUNT && !streq(kinds[kind].name, name))
        kind++;
    return kind;
}

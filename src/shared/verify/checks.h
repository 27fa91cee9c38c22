/* Private to the verifier: the checks that hold for every backend. */
#pragma once

#include "shared/verify/verify.h"

typedef struct Check {
    const Json *result;
    const Expectations *expected;
    bool ok; /* the result claims success */
    Json *findings;
} Check;

/* A field keeps its first finding. */
PRINTF(3, 4) void finding_add(Json *findings, const char *field, const char *format, ...);

bool is_limit_name(const char *key);

void check_form(const Check *c);
void check_limits(const Check *c);
void check_receipt(const Check *c);
/* Those three and the rest. The caller owns the findings. */
Check check_common(const Json *result, const Expectations *expected, const char *backend);

static inline const Json *field_of(const Check *c, const char *field) {
    return json_find(c->result, field);
}

static inline bool is_known(const Check *c, const char *field) {
    return field_of(c, field) && field_of(c, field)->type != JSON_NULL;
}

static inline const char *string_of(const Check *c, const char *field) {
    return json_string(field_of(c, field));
}

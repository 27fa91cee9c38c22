/* Times as attestations and smoke artifacts write them: "2030-01-31T12:00:00Z". */
#pragma once

#include "base/json-fields.h"

#define SECONDS_PER_DAY UINT64_C(86400)
/* The clocks of two machines may differ by this much. */
#define CLOCK_SKEW_SEC 300

typedef struct TimeText {
    char text[32];
} TimeText;

TimeText format_utc(uint64_t seconds);
int field_utc(const Json *value, const Field *field, void *target, Error *err); /* uint64_t, in seconds */

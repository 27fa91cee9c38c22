/* The lines that become payload.steps: one for each step, written as it ends. */
#pragma once

#include "base/json.h"

#define REPORT_MAX_BYTES (16 * MIB)
#define REPORT_MAX_VALUES 500000
/* Kept back for the line of a step that fails, which has no value and whose texts are bounded. */
#define REPORT_RESERVE_BYTES MIB
#define REPORT_RESERVE_VALUES 100

typedef struct Report {
    int fd;
    size_t bytes, values;
} Report;

/* -E2BIG, with nothing written, if the line does not fit. Only the last line may use the reserve. */
int report_add(Report *report, const Json *entry, bool use_reserve, Error *err);

#pragma once

#include "base/json.h"

/* For an operation or a program that failed: a line on standard error for each thing that the sandbox refused
 * or limited, with the policy entry that would change it. */
void advice_print(const Json *result);
/* Only the lines on refused calls and hosts. */
void advice_print_refusals(const Json *result);

/* The host's own administration programs: systemctl, mkfs.xfs and the like. */
#pragma once

#include "base/error.h"

/* Runs a program from the system's directories, whatever PATH says, and fails unless it succeeds. It shares
 * our standard error. */
int tool_run_argv(const char *const *argv, Error *err);
#define tool_run(err, ...) tool_run_argv((const char *const[]){ __VA_ARGS__, NULL }, err)

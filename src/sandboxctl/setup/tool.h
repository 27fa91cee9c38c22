/* Runs the host's administration programs, such as systemctl and mkfs.xfs. */
#pragma once

#include "base/error.h"

/* Runs a program from the system's directories, ignoring PATH, and fails unless it exits with 0. The program
 * shares our standard output and error. */
int tool_run_argv(const char *const *argv, Error *err);
#define tool_run(err, ...) tool_run_argv((const char *const[]){ __VA_ARGS__, NULL }, err)

/* The record of a supervisor that could not have it signed. The supervisor sends it to the journal itself. In
 * case it does not arrive, it also leaves a copy, which the registry takes into its spool when it can. */
#pragma once

#include "base/json.h"

#define UNSIGNED_ID_PREFIX "unsigned_"
/* This is in Settings.runtime_dir. The development backend has no such folder, and keeps no copies. */
#define UNSIGNED_RECORDS_DIR "unsigned-records"
/* No further copy is left while this many are waiting. */
#define UNSIGNED_RECORDS_MAX 1024

void record_leave_unsigned(const char *runtime_dir, const Json *record);

/* A first runtime file for a program, made by reading it. */
#pragma once

#include "shared/policy/policy.h"

/* path is absolute, and names a program, a #! script or a Python virtual environment. Gives the file's text,
 * once it is known that the policy would load with it and that all it mounts is permitted. */
int runtime_draft(const Policy *policy, const Settings *settings, const char *name, const char *path,
                  char **ret_text, Error *err);

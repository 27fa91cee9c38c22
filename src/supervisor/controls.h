/* The controls that come in place of a dispatch. */
#pragma once

#include "protocol/control.h"
#include "supervisor/supervisor.h"

int control_answer(Supervisor *s, const Control *control, Json **ret, Verdict *verdict);

/* The controls that come in place of a dispatch. */
#pragma once

#include "shared/protocol/control.h"
#include "supervisor/instance/supervisor.h"

int control_answer(Supervisor *s, const Control *control, Json **ret, Verdict *verdict);

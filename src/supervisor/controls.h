/* Answers the controls that come in place of a dispatch. protocol/control.h describes each. */
#pragma once

#include "shared/protocol/control.h"
#include "supervisor/instance/supervisor.h"

int control_answer(Supervisor *s, const Control *control, Json **ret, Verdict *verdict);

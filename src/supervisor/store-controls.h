/* The controls that list a run's artifacts or delete them. */
#pragma once

#include "shared/protocol/control.h"
#include "supervisor/instance/supervisor.h"

/* Fills in the answer to listArtifacts, deleteArtifact or deleteRun. The policy must be loaded. */
int store_control_answer(Supervisor *s, const Control *c, Json *answer, Verdict *verdict);

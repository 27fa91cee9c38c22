#include "supervisor/operations/work.h"

const Work artifact_delete_step;

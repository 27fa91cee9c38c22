#include "supervisor/operations/work.h"

const Work artifact_list_step;

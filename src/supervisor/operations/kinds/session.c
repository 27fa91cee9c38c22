#include "supervisor/operations/work.h"

const Work session_work;

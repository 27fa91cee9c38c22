/* Answers the control `describe`. */
#pragma once

#include "supervisor/session/session.h"

Json *session_describe(Session *session);

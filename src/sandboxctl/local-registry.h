/* Asks this host's registry, or with --dev the development backend's. */
#pragma once

#include "sandboxctl/command.h"
#include "shared/registry-client/query.h"

/* Works like registry_ask(). After a failure, the message tells the user what to check. */
int local_registry_ask(const Invocation *inv, Question question, const char *id, Json **ret, Error *err);

/* The items of a listing, which are the same for a run and for a session's workspace. */
#pragma once

#include "base/json.h"
#include "shared/store/entries.h"

Json *listing_describe(const Entry *entry, bool with_details);

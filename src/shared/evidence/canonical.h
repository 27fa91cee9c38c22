/* The form in which a document is hashed or signed. It must survive a trip through another program's JSON
 * library, and tools such as jq keep no more of a number than the nearest double. So each number is first
 * "normalized": it gets the one spelling that %.17g gives that double. */
#pragma once

#include "base/json.h"

/* Returns true only if normalizing would certainly change nothing. */
bool json_is_normalized(const Json *json);
Json *json_copy_normalized(const Json *json);
/* Appends the document with its numbers normalized, its keys sorted, and no white space. */
void json_format_normalized(const Json *json, Buf *out);

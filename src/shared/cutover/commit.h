#pragma once

/* The commit that this program was built from, as packaging/source-commit prints it: its hash, with "-dirty"
 * added if the sources had been changed, or "unknown". The build generates the definition. */
extern const char source_commit[];

/* The result of an operation. Every result has every field, with null for what is not known, so it starts as
 * the skeleton below and whoever knows more fills it in. Shapes of the fields that start as null:
 *
 *   exitCode, signal  numbers; at most one is set
 *   payload           artifact_write {path, bytes, sha256}; artifact_read {path, content, encoding, bytes,
 *                     totalBytes}, content null when piped; browser_action {steps}
 *   artifacts         [{path, bytes, sha256 (bare hex)} or {path, skipped: why}], at most ARTIFACTS_LISTED of
 *                     artifactsTotal
 *   usage             {cpuMs, memoryPeakBytes, pidsPeak, ioReadBytes, ioWriteBytes}, each perhaps null
 *   limitsHit         names of fields in limits
 *   denials           {syscalls: [{name, count}], egress: [...]}
 *   enforcement       for each field in limits, the mechanism's name, or null
 *   cutover           {status: "GO" or "NO_GO", reasons: [...]} */
#pragma once

#include "shared/protocol/dispatch.h"

#define RESULT_SCHEMA_VERSION 1
#define PRODUCTION_BACKEND "linux-bwrap-supervisor"
#define DEVELOPMENT_BACKEND "linux-bwrap-dev"
#define ARTIFACTS_LISTED 1000

/* No line from a supervisor is longer: the largest read, escaped at six bytes each, and the rest. */
#define RESULT_MAX_BYTES (160 * MIB)

/* identity may be NULL. The cleanup says that nothing is left, unless the reason is a lost supervisor. */
Json *result_new(const Identity *identity, Reason reason, const char *message);
void result_set_outcome(Json *result, Reason reason, const char *message);

/* STATUS_COUNT if it has none that we know. */
Status result_status(const Json *result);

/* The exact bytes of "stdout" or "stderr". */
void result_stream_bytes(const Json *result, const char *stream, Buf *out);

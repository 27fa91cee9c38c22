/* Objects with a `control` key, on the supervisor socket. One that is refused gets a `denied` result.
 *
 * In place of a dispatch, each answered by one line:
 *   health         the health document; with thorough, the slow checks are made afresh
 *   runtimes       {"runtimes": [{name, description, available, reason, entryPoints}]}
 *   listArtifacts  orgId, runId; optional prefix, after, limit
 *                  {"artifacts": [{path, bytes, executable, modifiedMs}], "total", "totalBytes", "next"}
 *   deleteRun      orgId, runId: {"deleted": whether there was such a run}
 *
 * Before a dispatch:
 *   prepare        op, network, allowedExecutables: launch that sandbox as far as the gate. With acknowledge,
 *                  answered by {"event": "prepared", "ready": bool}. The dispatch must come within
 *                  STANDBY_MAX_SEC; a standby that is given up, or stopped, closes without a result.
 *   events         {"event": "stdout"|"stderr", "data"} lines precede the result. With steps, also
 *                  {"event": "step", "name", "elapsedUs"} as each step ends.
 *   content        comes with one pipe end, by SCM_RIGHTS. artifact_write reads it to its end, and checks the
 *                  count against bytes if that is given. To abandon an upload, close the connection first.
 *                  artifact_read sends {"event": "content", "bytes", "totalBytes"} and then fills it. */
#pragma once

#include "shared/protocol/dispatch.h"

#define STANDBY_MAX_SEC 900
#define LIST_DEFAULT 1000
#define LIST_MAX 10000

typedef enum ControlKind {
    CONTROL_HEALTH,
    CONTROL_RUNTIMES,
    CONTROL_LIST_ARTIFACTS,
    CONTROL_DELETE_RUN,
    CONTROL_PREPARE,
    CONTROL_EVENTS,
    CONTROL_CONTENT,
} ControlKind;

/* Points into the document. */
typedef struct Control {
    ControlKind kind;
    const char *org_id, *run_id;
    const char *prefix, *after;
    uint64_t limit;
    const char *op;
    Shape shape;
    bool acknowledge;
    bool steps;
    bool thorough;
    uint64_t bytes; /* or NOT_GIVEN */
} Control;

static inline bool is_control(const Json *document) {
    return json_get(document, "control");
}

int control_read(const Json *document, Control *ret, Verdict *verdict);
/* {"control": name} */
Json *control_new(ControlKind kind);

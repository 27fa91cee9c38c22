/* The table of a result's fields. The Result struct, the JSON document, the signed record and the verifier's
 * check of its form all come from these rows, and a test holds them to policy/protocol.schema.json.
 *
 * A row gives the member's type and name in C, its key in JSON, when it may be null (Presence), and how the
 * record binds it (Binding). result.h defines those, and the types.
 *
 * A new row must be OPTIONAL, because results that were stored earlier lack it. For as long as the verifier
 * of version 0.1 is in use, it must also be COPIED, and go into usage or proxy. That verifier refuses a new
 * key in the other tables, and any new digest. A record holds no text that a caller's code chose, so such
 * text goes into the payload. A test holds the rows to all this. */
#pragma once

/* clang-format off */
#define RESULT_FIELDS(F) \
    F(uint64_t,     schema_version,         "schemaVersion",           ALWAYS,   COPIED) \
    F(Id,           id,                     "id",                      IF_OK,    COPIED) \
    F(Id,           org_id,                 "orgId",                   IF_OK,    COPIED) \
    F(Id,           run_id,                 "runId",                   IF_OK,    COPIED) \
    F(Id,           correlation_id,         "correlationId",           IF_OK,    COPIED) \
    F(KindName,     op,                     "op",                      IF_OK,    COPIED) \
    F(Status,       status,                 "status",                  ALWAYS,   COPIED) \
    F(Reason,       reason,                 "reason",                  MAYBE,    COPIED) \
    F(Prose,        message,                "message",                 MAYBE,    DIGESTED) \
    F(Name,         event_type,             "eventType",               ALWAYS,   COPIED) \
    F(Count,        exit_code,              "exitCode",                MAYBE,    COPIED) \
    F(Count,        signal,                 "signal",                  MAYBE,    COPIED) \
    F(Count,        duration_ms,            "durationMs",              IF_OK,    COPIED) \
    F(Printed,      stdout_text,            "stdout",                  ALWAYS,   DIGESTED) \
    F(Printed,      stderr_text,            "stderr",                  ALWAYS,   DIGESTED) \
    F(Prose,        stdout_base64,          "stdoutBase64",            MAYBE,    DIGESTED) \
    F(Prose,        stderr_base64,          "stderrBase64",            MAYBE,    DIGESTED) \
    F(uint64_t,     stdout_bytes,           "stdoutBytes",             ALWAYS,   COPIED) \
    F(uint64_t,     stderr_bytes,           "stderrBytes",             ALWAYS,   COPIED) \
    F(bool,         stdio_truncated,        "stdioTruncated",          ALWAYS,   COPIED) \
    F(AnyObject,    payload,                "payload",                 MAYBE,    DIGESTED) \
    F(AnyArray,     artifacts,              "artifacts",               ALWAYS,   DIGESTED) \
    F(uint64_t,     artifacts_total,        "artifactsTotal",          ALWAYS,   COPIED) \
    F(Usage,        usage,                  "usage",                   IF_OK,    COPIED) \
    F(AnyArray,     limits_hit,             "limitsHit",               ALWAYS,   COPIED) \
    F(Denials,      denials,                "denials",                 ALWAYS,   DIGESTED) \
    F(Name,         sandbox_backend,        "sandboxBackend",          IF_OK,    COPIED) \
    F(Name,         supervisor_version,     "supervisorVersion",       IF_OK,    COPIED) \
    F(HashText,     supervisor_build_id,    "supervisorBuildId",       IF_OK,    COPIED) \
    F(Name,         bwrap_version,          "bwrapVersion",            IF_OK,    COPIED) \
    F(Name,         bwrap_path,             "bwrapPath",               IF_OK,    COPIED) \
    F(HashText,     capability_shell_hash,  "capabilityShellHash",     IF_OK,    COPIED) \
    F(HashText,     policy_hash,            "operationManifestHash",   IF_OK,    COPIED) \
    F(HashText,     sandbox_profile_hash,   "sandboxProfileHash",      IF_OK,    COPIED) \
    F(HashText,     seccomp_profile_hash,   "seccompProfileHash",      IF_OK,    COPIED) \
    F(HashText,     request_hash,           "requestHash",             IF_OK,    COPIED) \
    F(NetworkName,  requested_network,      "requestedNetwork",        IF_OK,    COPIED) \
    F(NetworkName,  effective_network,      "effectiveNetwork",        IF_OK,    COPIED) \
    F(ProxyUse,     proxy,                  "proxy",                   MAYBE,    COPIED) \
    F(StatedLimits, limits,                 "limits",                  IF_OK,    COPIED) \
    F(Enforcement,  enforcement,            "enforcement",             IF_OK,    COPIED) \
    F(LandlockUse,  landlock,               "landlock",                ALWAYS,   COPIED) \
    F(Cleanup,      cleanup,                "cleanup",                 ALWAYS,   COPIED) \
    F(GateState,    cutover,                "cutover",                 IF_OK,    COPIED) \
    F(AnyObject,    receipt,                "receipt",                 MAYBE,    UNBOUND)

#define USAGE_FIELDS(F) \
    F(Count,        cpu_ms,                 "cpuMs",                   OPTIONAL, COPIED) \
    F(Count,        memory_peak_bytes,      "memoryPeakBytes",         OPTIONAL, COPIED) \
    F(Count,        pids_peak,              "pidsPeak",                OPTIONAL, COPIED) \
    F(Count,        io_read_bytes,          "ioReadBytes",             OPTIONAL, COPIED) \
    F(Count,        io_write_bytes,         "ioWriteBytes",            OPTIONAL, COPIED)

/* The record digests denials as a whole, so the bindings of these two are not used. */
#define DENIALS_FIELDS(F) \
    F(AnyArray,     syscalls,               "syscalls",                ALWAYS,   COPIED) \
    F(AnyArray,     egress,                 "egress",                  ALWAYS,   COPIED)

#define PROXY_FIELDS(F) \
    F(HashText,     config_hash,            "configHash",              OPTIONAL, COPIED) \
    F(Name,         lease,                  "lease",                   OPTIONAL, COPIED) \
    F(Name,         host_address,           "hostAddress",             OPTIONAL, COPIED) \
    F(Name,         sandbox_address,        "sandboxAddress",          OPTIONAL, COPIED) \
    F(uint64_t,     port,                   "port",                    OPTIONAL, COPIED) \
    F(AnyArray,     connections,            "connections",             OPTIONAL, DIGESTED) \
    F(uint64_t,     connections_total,      "connectionsTotal",        OPTIONAL, COPIED) \
    F(uint64_t,     denied_total,           "deniedTotal",             OPTIONAL, COPIED) \
    F(uint64_t,     bytes_sent,             "bytesSent",               OPTIONAL, COPIED) \
    F(uint64_t,     bytes_received,         "bytesReceived",           OPTIONAL, COPIED) \
    F(bool,         ended_early,            "endedEarly",              OPTIONAL, COPIED) \
    F(bool,         link_removed,           "linkRemoved",             OPTIONAL, COPIED)

/* These rows make two objects: limits has each limit's value, and enforcement names the mechanism behind it. */
#define LIMIT_FIELDS(F) \
    F(Count,        timeout_ms,             "timeoutMs",               IF_OK,    COPIED) \
    F(Count,        stdio_max_bytes,        "stdioMaxBytes",           IF_OK,    COPIED) \
    F(Count,        pids_max,               "pidsMax",                 MAYBE,    COPIED) \
    F(Count,        memory_max_bytes,       "memoryMaxBytes",          MAYBE,    COPIED) \
    F(Name,         cpu_max,                "cpuMax",                  MAYBE,    COPIED) \
    F(AnyArray,     io_max,                 "ioMax",                   MAYBE,    COPIED) \
    F(Count,        workspace_max_bytes,    "workspaceMaxBytes",       MAYBE,    COPIED) \
    F(Count,        output_max_bytes,       "workspaceOutputMaxBytes", MAYBE,    COPIED) \
    F(Count,        logs_max_bytes,         "workspaceLogsMaxBytes",   MAYBE,    COPIED)

#define LANDLOCK_FIELDS(F) \
    F(Flag,         available,              "available",               IF_OK,    COPIED) \
    F(bool,         enabled,                "enabled",                 ALWAYS,   COPIED) \
    F(Count,        abi,                    "abi",                     MAYBE,    COPIED) \
    F(bool,         ruleset_applied,        "rulesetApplied",          ALWAYS,   COPIED) \
    F(Name,         reason,                 "reason",                  MAYBE,    COPIED)

/* Each flag is read back from the kernel after teardown. A resource that was never created counts as
 * released. cgroupKilled is the exception: it says whether a kill was needed. Only the development backend
 * gives null, for a resource that it does not have. */
#define CLEANUP_FIELDS(F) \
    F(bool,         process_tree_reaped,    "processTreeReaped",       ALWAYS,   COPIED) \
    F(Flag,         cgroup_killed,          "cgroupKilled",            MAYBE,    COPIED) \
    F(Flag,         cgroup_removed,         "cgroupRemoved",           MAYBE,    COPIED) \
    F(bool,         workspace_torn_down,    "workspaceTornDown",       ALWAYS,   COPIED) \
    F(Flag,         quota_released,         "quotaReleased",           MAYBE,    COPIED)

#define CUTOVER_FIELDS(F) \
    F(Name,         status,                 "status",                  ALWAYS,   COPIED) \
    F(AnyArray,     reasons,                "reasons",                 ALWAYS,   COPIED)
/* clang-format on */

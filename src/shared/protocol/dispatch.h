/* A request for one operation: what can be said of it without knowing the policy. */
#pragma once

#include "base/json.h"
#include "shared/protocol/status.h"

#define REQUEST_MAX_BYTES (32 * MIB)
#define ARGUMENTS_MAX 4096
#define SELECTIONS_MAX 4096
#define READ_MAX_BYTES (16 * MIB)

/* For a number that the caller left out. */
#define NOT_GIVEN UINT64_MAX

typedef enum OperationKind {
    OP_ARTIFACT_READ,
    OP_ARTIFACT_WRITE,
    OP_EXEC_ARGV,
    OP_BROWSER_ACTION,
    OP_COUNT,
} OperationKind;

static inline bool starts_programs(OperationKind kind) {
    return kind == OP_EXEC_ARGV || kind == OP_BROWSER_ACTION;
}

typedef enum NetworkMode {
    NETWORK_OFF,
    NETWORK_PROXY_ONLY,
} NetworkMode;

typedef enum Encoding {
    ENCODING_UTF8,
    ENCODING_BASE64,
} Encoding;

typedef enum OutputCap {
    OUTPUT_CAP_KILL,
    OUTPUT_CAP_TRUNCATE,
} OutputCap;

/* Each ends with NULL. */
extern const char *const operation_names[];
extern const char *const network_names[];
extern const char *const encoding_names[];

/* What a result repeats of its dispatch. Each is NULL unless it was there and valid. */
typedef struct Identity {
    const char *id, *org_id, *run_id, *correlation_id;
    const char *op;      /* one of operation_names */
    const char *network; /* one of network_names */
} Identity;

/* The part of a request that decides what sandbox is built. A standby is told this much ahead. */
typedef struct Shape {
    OperationKind kind;
    NetworkMode network;
    const Json *allowed_executables;
} Shape;

typedef struct Dispatch {
    Json *document;
    Hash hash; /* of the bytes from its opening brace to its closing one */
    Identity identity;
    Shape shape;
    uint64_t timeout_ms, stdio_max_bytes;

    /* The arguments. Paths are tidy, and a selection that names a folder ends with a slash. */
    char *path;
    Encoding encoding;
    bool executable;
    uint64_t offset, length;
    const char *data; /* the content or the standard input, decoded; NULL if there is none */
    size_t data_length;
    const Json *argv;
    char *cwd; /* absolute */
    Strv inputs, checkout;
    OutputCap on_output_cap;
    const Json *steps, *viewport;
    const Json *egress;

    Buf decoded;
} Dispatch;

/* Parses one request, a dispatch or a control object. A refusal gives the byte offset. */
int request_parse(const char *data, size_t length, Json **ret, Hash *ret_hash, Verdict *verdict);

/* Takes over the document. Even on failure, d has as much identity as could be read, and needs
 * dispatch_done(). piped_content: an artifact's bytes travel outside the request, so artifact_write has no
 * `content`. */
int dispatch_read(Json *document, const Hash *hash, bool piped_content, Dispatch *d, Verdict *verdict);
/* Both steps. */
int dispatch_parse(const char *data, size_t length, bool piped_content, Dispatch *d, Verdict *verdict);
void dispatch_done(Dispatch *d);

/* Sets shape->kind from its name, and checks the executables against it. */
int shape_complete(Shape *shape, const char *op, Verdict *verdict);

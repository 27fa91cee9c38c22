#include "shared/protocol/dispatch.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "shared/browser-steps/steps.h"
#include "shared/protocol/names.h"
#include "shared/sandbox-wire/wire.h"

/* What execve() takes, less room for the environment. */
#define ARGUMENT_MAX_BYTES (128 * KIB - 1)
#define ARGV_MAX_BYTES MIB

const char *const operation_names[] = { "artifact_read", "artifact_write", "exec_argv", "browser_action",
                                        NULL };
const char *const network_names[] = { "off", "proxy-only", NULL };
const char *const encoding_names[] = { "utf8", "base64", NULL };
static const char *const output_cap_names[] = { "kill", "truncate", NULL };

/* The dispatch, and the fields that need more work before they go into it. */
typedef struct Draft {
    Dispatch d;
    const char *op;
    const Json *args, *path, *content, *stdin_text, *stdin_base64, *cwd, *inputs, *checkout;
} Draft;

#define AT(member) offsetof(Draft, member)

static const Field envelope_fields[] = {
    { "id", field_id, AT(d.identity.id), FIELD_REQUIRED },
    { "orgId", field_id, AT(d.identity.org_id), FIELD_REQUIRED },
    { "runId", field_id, AT(d.identity.run_id), FIELD_REQUIRED },
    { "correlationId", field_id, AT(d.identity.correlation_id), FIELD_REQUIRED },
    { "op", field_id, AT(op), FIELD_REQUIRED },
    { "args", field_object, AT(args), FIELD_REQUIRED },
    { "timeoutMs", field_u64, AT(d.timeout_ms), FIELD_CLAMP, .min = 1 },
    { "stdioMaxBytes", field_u64, AT(d.stdio_max_bytes), FIELD_CLAMP },
    { "network", field_choice, AT(d.shape.network), FIELD_REQUIRED, .detail = network_names },
    { "allowedExecutables", field_strings, AT(d.shape.allowed_executables), FIELD_REQUIRED, .max = 256 },
    { 0 },
};

static const Field read_fields[] = {
    { "path", field_text, AT(path), FIELD_REQUIRED },
    { "offset", field_u64, AT(d.offset) },
    { "length", field_u64, AT(d.length) },
    { "encoding", field_choice, AT(d.encoding), .detail = encoding_names },
    { 0 },
};

static const Field write_fields[] = {
    { "path", field_text, AT(path), FIELD_REQUIRED },
    { "content", field_text, AT(content) },
    { "executable", field_bool, AT(d.executable) },
    { "encoding", field_choice, AT(d.encoding), .detail = encoding_names },
    { 0 },
};

static const Field exec_fields[] = {
    { "argv", field_strings, AT(d.argv), FIELD_REQUIRED, .min = 1, .max = ARGUMENTS_MAX },
    { "stdin", field_text, AT(stdin_text) },
    { "stdinBase64", field_text, AT(stdin_base64) },
    { "cwd", field_text, AT(cwd), .min = 1 },
    { "inputs", field_strings, AT(inputs), .max = SELECTIONS_MAX },
    { "checkout", field_strings, AT(checkout), .max = SELECTIONS_MAX },
    { "onOutputCap", field_choice, AT(d.on_output_cap), .detail = output_cap_names },
    { "egress", field_strings, AT(d.egress), .max = 256 },
    { 0 },
};

static const Field browser_fields[] = {
    { "steps", field_array, AT(d.steps), FIELD_REQUIRED },
    { "viewport", field_object, AT(d.viewport) },
    { "egress", field_strings, AT(d.egress), .max = 256 },
    { 0 },
};

#define reject_value(verdict, reason, value, ...) \
    verdict_blame(verdict, reason, json_refuse(value, &(verdict)->err, __VA_ARGS__))
#define reject_invalid(verdict, value, ...) reject_value(verdict, REASON_INVALID_REQUEST, value, __VA_ARGS__)

int request_parse(const char *data, size_t length, Json **ret, Hash *ret_hash, Verdict *verdict) {
    if (length > REQUEST_MAX_BYTES)
        return reject(verdict, REASON_REQUEST_TOO_LARGE,
                      "the request is larger than %s; send large content as a stream",
                      format_bytes(REQUEST_MAX_BYTES).text);

    autoptr(json) Json *document = NULL;
    if (json_parse(data, length, JSON_LIMITS_DEFAULT, &document, &verdict->err) < 0)
        return reject(verdict, REASON_INVALID_REQUEST, "at byte %zu: %s", verdict->err.offset,
                      verdict->err.message);
    if (document->type != JSON_OBJECT)
        return reject(verdict, REASON_INVALID_REQUEST, "a request is one JSON object");

    const char *first = memchr(data, '{', length), *last = memrchr(data, '}', length);
    *ret_hash = hash_bytes(first, (size_t) (last - first) + 1);
    *ret = move_ptr(&document);
    return 0;
}

static const char *valid_id(const Json *document, const char *key) {
    const Json *value = json_get(document, key);
    return id_is_valid(json_string(value)) && strlen(value->text) == value->length ? value->text : NULL;
}

static Identity identity_of(const Json *document) {
    return (Identity){
        .id = valid_id(document, "id"),
        .org_id = valid_id(document, "orgId"),
        .run_id = valid_id(document, "runId"),
        .correlation_id = valid_id(document, "correlationId"),
        .op = list_find(operation_names, valid_id(document, "op")),
        .network = list_find(network_names, valid_id(document, "network")),
    };
}

int shape_complete(Shape *shape, const char *op, Verdict *verdict) {
    for (shape->kind = 0; !streq(operation_names[shape->kind], op); shape->kind++)
        if (shape->kind == OP_COUNT)
            return reject(verdict, REASON_UNKNOWN_OPERATION,
                          "op: \"%s\" is not one of artifact_read, artifact_write, exec_argv, browser_action",
                          op);

    const Json *allowed = shape->allowed_executables;
    if (starts_programs(shape->kind) != (allowed->count > 0))
        return reject_value(
            verdict, REASON_EXECUTABLE_NOT_ALLOWED, allowed, "must %s for %s",
            starts_programs(shape->kind) ? "name at least one " ENTRY_POINT_DIR "/NAME" : "be empty", op);
    JSON_FOREACH (path, allowed)
        if (!entry_point_name(path->text))
            return reject_value(verdict, REASON_EXECUTABLE_NOT_ALLOWED, path,
                                "\"%.128s\" is not of the form " ENTRY_POINT_DIR "/NAME", path->text);
    return 0;
}

enum {
    PATH_WRITTEN = 1 << 0,
    PATH_MAY_BE_FOLDER = 1 << 1,
};

static int read_path(const Json *value, const char *text, unsigned flags, char **ret, Verdict *verdict) {
    autofree char *path = artifact_path_tidy(text);
    bool is_whole_run = *text && !*path,
         is_folder = is_whole_run || endswith(text, "/") || endswith(text, "/.");

    const char *fault = is_whole_run ? NULL : artifact_path_fault(path);
    if (strlen(value->text) != value->length)
        fault = "holds a NUL character";
    else if (!fault && is_folder && !(flags & PATH_MAY_BE_FOLDER))
        fault = "names a folder, not a file";
    else if (!fault && flags & PATH_WRITTEN && artifact_path_is_reserved(path))
        fault = "is below " RESERVED_FOLDER "/, which can only be read";
    if (fault)
        return reject_value(verdict, REASON_PATH_NOT_ALLOWED, value, "\"%.200s\" %s", value->text, fault);

    *ret = xasprintf("%s%s", path, is_folder ? "/" : "");
    return 0;
}

static int read_selections(const Json *values, unsigned flags, Strv *selections, Verdict *verdict) {
    JSON_FOREACH (value, values) {
        char *path;
        int r = read_path(value, value->text, flags | PATH_MAY_BE_FOLDER, &path, verdict);
        if (r < 0)
            return r;
        strv_take(selections, path);
    }
    return 0;
}

static int read_data(Dispatch *d, const Json *value, Encoding encoding, Verdict *verdict) {
    if (encoding == ENCODING_BASE64 && base64_decode(value->text, value->length, &d->decoded) < 0)
        return reject_invalid(verdict, value, "is not valid base64");
    d->data = encoding == ENCODING_BASE64 ? buf_string(&d->decoded) : value->text;
    d->data_length = encoding == ENCODING_BASE64 ? d->decoded.length : value->length;
    return 0;
}

static int read_cwd(Dispatch *d, const Json *value, Verdict *verdict) {
    static const char *const roots[] = { INSIDE_OUTPUT, INSIDE_INPUT, INSIDE_LOGS, INSIDE_TMP, "/tmp" };
    const char *root = INSIDE_OUTPUT, *rest = value ? value->text : "";

    for (size_t i = 0; i < ELEMENTS(roots) && *rest == '/'; i++)
        if (path_below(value->text, roots[i])) {
            root = roots[i];
            rest = path_below(value->text, root);
        }
    if (*rest == '/')
        return reject_value(verdict, REASON_PATH_NOT_ALLOWED, value,
                            "\"%.200s\" is not in " INSIDE_OUTPUT ", " INSIDE_INPUT ", " INSIDE_LOGS
                            " or " INSIDE_TMP,
                            value->text);

    autofree char *below = NULL;
    if (*rest && read_path(value, rest, PATH_MAY_BE_FOLDER, &below, verdict) < 0)
        return -EINVAL;
    autofree char *joined = xasprintf("%s/%s", root, below && !streq(below, "/") ? below : "");
    d->cwd = artifact_path_tidy(joined);
    return 0;
}

static int check_argv(const Dispatch *d, Verdict *verdict) {
    size_t total = 0;
    JSON_FOREACH (argument, d->argv) {
        total += argument->length + 1;
        if (argument->length > ARGUMENT_MAX_BYTES || total > ARGV_MAX_BYTES)
            return reject_invalid(
                verdict, argument,
                "an argument must be under 128 KiB, and all together under 1 MiB; pass long "
                "text as stdin or as an input");
    }

    const Json *program = d->argv->items[0];
    JSON_FOREACH (allowed, d->shape.allowed_executables)
        if (streq(allowed->text, program->text))
            return 0;
    return reject_value(verdict, REASON_EXECUTABLE_NOT_ALLOWED, program,
                        "\"%.128s\" is not one of allowedExecutables; give the whole path, such as %s",
                        program->text, d->shape.allowed_executables->items[0]->text);
}

static int finish_exec(Draft *draft, Verdict *verdict) {
    Dispatch *d = &draft->d;

    if (draft->stdin_text && draft->stdin_base64)
        return reject_invalid(verdict, draft->args, "give stdin or stdinBase64, not both");
    if (draft->stdin_text && read_data(d, draft->stdin_text, ENCODING_UTF8, verdict) < 0)
        return -EINVAL;
    if (draft->stdin_base64 && read_data(d, draft->stdin_base64, ENCODING_BASE64, verdict) < 0)
        return -EINVAL;
    if (check_argv(d, verdict) < 0 || read_cwd(d, draft->cwd, verdict) < 0 ||
        read_selections(draft->inputs, 0, &d->inputs, verdict) < 0)
        return -EINVAL;
    return read_selections(draft->checkout, PATH_WRITTEN, &d->checkout, verdict);
}

static int finish_write(Draft *draft, bool piped_content, Verdict *verdict) {
    if (piped_content && draft->content)
        return reject_invalid(verdict, draft->content,
                              "must be left out when the content comes through a pipe");
    if (!piped_content && !draft->content)
        return reject_invalid(verdict, draft->args, "the field \"content\" is missing");
    if (read_path(draft->path, draft->path->text, PATH_WRITTEN, &draft->d.path, verdict) < 0)
        return -EINVAL;
    return piped_content ? 0 : read_data(&draft->d, draft->content, draft->d.encoding, verdict);
}

static int finish_read(Draft *draft, bool piped_content, Verdict *verdict) {
    if (!piped_content && draft->d.length != NOT_GIVEN && draft->d.length > READ_MAX_BYTES)
        return reject_invalid(verdict, json_get(draft->args, "length"),
                              "must be at most %s; read the rest with offset",
                              format_bytes(READ_MAX_BYTES).text);
    return read_path(draft->path, draft->path->text, 0, &draft->d.path, verdict);
}

static int read_draft(Draft *draft, bool piped_content, Verdict *verdict) {
    static const Field *const argument_fields[OP_COUNT] = { read_fields, write_fields, exec_fields,
                                                            browser_fields };
    Dispatch *d = &draft->d;

    if (json_read_fields(d->document, envelope_fields, draft, &verdict->err) < 0)
        return verdict_blame(verdict, REASON_INVALID_REQUEST, -EINVAL);
    if (shape_complete(&d->shape, draft->op, verdict) < 0)
        return -EINVAL;
    if (json_read_fields(draft->args, argument_fields[d->shape.kind], draft, &verdict->err) < 0)
        return verdict_blame(verdict, REASON_INVALID_REQUEST, -EINVAL);

    if (d->shape.kind == OP_ARTIFACT_READ)
        return finish_read(draft, piped_content, verdict);
    if (d->shape.kind == OP_ARTIFACT_WRITE)
        return finish_write(draft, piped_content, verdict);

    if (piped_content)
        return reject(verdict, REASON_INVALID_REQUEST, "the content control is for artifact operations");
    if (d->egress && d->shape.network != NETWORK_PROXY_ONLY)
        return reject_invalid(verdict, d->egress, "needs network \"proxy-only\"");
    if (d->shape.kind == OP_EXEC_ARGV)
        return finish_exec(draft, verdict);
    return verdict_blame(verdict, REASON_INVALID_REQUEST,
                         browser_steps_check(d->steps, d->viewport, &verdict->err));
}

int dispatch_read(Json *document, const Hash *hash, bool piped_content, Dispatch *d, Verdict *verdict) {
    Draft draft = { .d = {
                        .document = document,
                        .hash = *hash,
                        .identity = identity_of(document),
                        .timeout_ms = NOT_GIVEN,
                        .stdio_max_bytes = NOT_GIVEN,
                        .length = NOT_GIVEN,
                    } };
    int r = read_draft(&draft, piped_content, verdict);
    *d = draft.d;
    return r;
}

int dispatch_parse(const char *data, size_t length, bool piped_content, Dispatch *d, Verdict *verdict) {
    Json *document = NULL;
    Hash hash;

    *d = (Dispatch){ 0 };
    int r = request_parse(data, length, &document, &hash, verdict);
    return r < 0 ? r : dispatch_read(document, &hash, piped_content, d, verdict);
}

void dispatch_done(Dispatch *d) {
    json_free(d->document);
    free(d->path);
    free(d->cwd);
    strv_done(&d->inputs);
    strv_done(&d->checkout);
    buf_done(&d->decoded);
    *d = (Dispatch){ 0 };
}

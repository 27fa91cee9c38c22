#include "worker/routes.h"

#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "shared/protocol/names.h"
#include "shared/worker-api/api.h"

#define RUN_ROUTE RUNS_ROUTE "/{orgId}/{runId}"
#define SESSION_ROUTE RUN_ROUTE "/sessions/{sessionId}"
#define STEP_ROUTE SESSION_ROUTE "/steps/{id}"

enum {
    ROUTE_OPEN = 1 << 0, /* needs no token, and answers HEAD too */
    ROUTE_BODY = 1 << 1,
};

typedef enum QueryType {
    QUERY_TEXT,
    QUERY_NUMBER,
    QUERY_BOOL,
} QueryType;

typedef struct QueryParameter {
    const char *name;
    QueryType type;
} QueryParameter;

/* Makes a table of parameters, and adds the empty row that ends it. */
/* clang-format off */
#define QUERY(...) { __VA_ARGS__, { 0 } }
/* clang-format on */

static const QueryParameter listing_query[] = QUERY({ "prefix", QUERY_TEXT }, { "after", QUERY_TEXT },
                                                    { "limit", QUERY_NUMBER }, { "details", QUERY_BOOL });
static const QueryParameter download_query[] =
    QUERY({ "id", QUERY_TEXT }, { "correlationId", QUERY_TEXT }, { "timeoutMs", QUERY_NUMBER },
          { "offset", QUERY_NUMBER }, { "length", QUERY_NUMBER });
static const QueryParameter upload_query[] =
    QUERY({ "id", QUERY_TEXT }, { "correlationId", QUERY_TEXT }, { "timeoutMs", QUERY_NUMBER },
          { "executable", QUERY_BOOL }, { "mode", QUERY_TEXT }, { "modifiedMs", QUERY_NUMBER });
static const QueryParameter tree_query[] =
    QUERY({ "id", QUERY_TEXT }, { "correlationId", QUERY_TEXT }, { "timeoutMs", QUERY_NUMBER });
static const QueryParameter step_query[] = QUERY({ "offset", QUERY_NUMBER }, { "waitMs", QUERY_NUMBER });
static const QueryParameter stdin_query[] = QUERY({ "close", QUERY_BOOL });
static const QueryParameter close_query[] = QUERY({ "save", QUERY_BOOL });

typedef struct Route {
    const char *method;
    /* In a pattern, {path} matches the rest of the path. Any other {name} matches one segment, which must be
     * an id. */
    const char *pattern;
    void (*serve)(const Routed *routed);
    unsigned flags;
    const QueryParameter *query; /* NULL if the route takes no parameters */
} Route;

/* A run's stored files and a session's live ones have the same routes. */
/* clang-format off */
#define FILE_ROUTES(base, list, delete) \
    { "GET", base "/artifacts", list, 0, listing_query }, \
    { "GET", base "/artifacts/", list, 0, listing_query }, \
    { "GET", base "/artifacts/{path}", serve_artifact_download, 0, download_query }, \
    { "PUT", base "/artifacts/{path}", serve_artifact_upload, ROUTE_BODY, upload_query }, \
    { "DELETE", base "/artifacts/{path}", delete }, \
    { "GET", base "/trees", serve_tree_download, 0, tree_query }, \
    { "PUT", base "/trees", serve_tree_upload, ROUTE_BODY, tree_query }, \
    { "GET", base "/trees/", serve_tree_download, 0, tree_query }, \
    { "PUT", base "/trees/", serve_tree_upload, ROUTE_BODY, tree_query }, \
    { "GET", base "/trees/{path}", serve_tree_download, 0, tree_query }, \
    { "PUT", base "/trees/{path}", serve_tree_upload, ROUTE_BODY, tree_query }
/* clang-format on */

static const Route routes[] = {
    { "POST", OPS_ROUTE, serve_dispatch, ROUTE_BODY },
    { "POST", OPS_ROUTE "/{id}/cancel", serve_cancel },
    { "GET", OPS_ROUTE "/{id}", serve_inspect },
    { "GET", RUNTIMES_ROUTE, serve_runtimes },
    FILE_ROUTES(RUN_ROUTE, serve_listing, serve_artifact_deletion),
    { "DELETE", RUN_ROUTE, serve_run_deletion },
    { "POST", RUN_ROUTE "/sessions", serve_opening, ROUTE_BODY },
    { "GET", RUN_ROUTE "/sessions", serve_session_list },
    { "GET", SESSION_ROUTE, serve_session_state },
    { "DELETE", SESSION_ROUTE, serve_close, 0, close_query },
    { "POST", SESSION_ROUTE "/save", serve_save },
    { "POST", SESSION_ROUTE "/steps", serve_step, ROUTE_BODY },
    { "GET", STEP_ROUTE, serve_step_state, 0, step_query },
    { "POST", STEP_ROUTE "/stdin", serve_stdin, ROUTE_BODY, stdin_query },
    { "POST", STEP_ROUTE "/signal", serve_signal, ROUTE_BODY },
    { "POST", STEP_ROUTE "/resize", serve_resize, ROUTE_BODY },
    FILE_ROUTES(SESSION_ROUTE, serve_live_listing, serve_live_deletion),
    { "GET", "/health", serve_health, ROUTE_OPEN },
    { "GET", "/ready", serve_ready, ROUTE_OPEN },
    { "GET", "/metrics", serve_metrics },
};

/* Returns whether the path matches. Unless pairs is NULL, each parameter's name and still encoded value are
 * added to it. */
static bool path_matches(const char *pattern, const char *path, Strv *pairs) {
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t name_length = strcspn(pattern, "}") - 1;
        size_t length = streq(pattern, "{path}") ? strlen(path) : strcspn(path, "/");
        if (length == 0)
            return false;
        if (pairs) {
            strv_take(pairs, xmemdup0(pattern + 1, name_length));
            strv_take(pairs, xmemdup0(path, length));
        }
        pattern += name_length + 2;
        path += length;
    }
    return !*path;
}

/* If no route matches, this returns NULL and adds to `allowed` the methods that the path does have. */
static const Route *find_route(const Request *request, Strv *allowed) {
    const char *method = request_method(request);

    for (const Route *route = routes; route < routes + ELEMENTS(routes); route++) {
        if (!path_matches(route->pattern, request_path(request), NULL))
            continue;
        if (streq(method, route->method) || (route->flags & ROUTE_OPEN && streq(method, "HEAD")))
            return route;
        strv_add(allowed, route->method);
    }
    return NULL;
}

static int decode(const char *name, char *text, Error *err) {
    size_t length = MHD_http_unescape(text);
    if (strlen(text) != length || !utf8_is_valid(text, length))
        return refuse(err, -EINVAL, "%s: must be percent-encoded UTF-8, without NUL", name);
    return 0;
}

static int read_path(const Route *route, const Request *request, Json *parameters, Error *err) {
    autodone(strv) Strv pairs = { 0 };

    (void) path_matches(route->pattern, request_path(request), &pairs);
    for (size_t i = 0; i < pairs.count; i += 2) {
        char *name = pairs.items[i], *value = pairs.items[i + 1];
        if (decode(name, value, err) < 0)
            return -EINVAL;
        if (!streq(name, "path") && !id_is_valid(value))
            return refuse(err, -EINVAL, "%s: must match " ID_PATTERN, name);
        json_set_string(parameters, name, value);
    }
    return 0;
}

static int read_value(const QueryParameter *parameter, char *text, Json *parameters, Error *err) {
    const char *name = parameter->name;
    uint64_t number;

    if (json_get(parameters, name))
        return refuse(err, -EINVAL, "%s: is given twice", name);
    if (decode(name, text, err) < 0)
        return -EINVAL;

    switch (parameter->type) {
    case QUERY_TEXT:
        json_set_string(parameters, name, text);
        break;
    case QUERY_NUMBER:
        if (parse_u64(text, &number) < 0)
            return refuse(err, -EINVAL, "%s: must be a whole number", name);
        json_set_u64(parameters, name, number);
        break;
    case QUERY_BOOL:
        if (!streq(text, "true") && !streq(text, "false"))
            return refuse(err, -EINVAL, "%s: must be true or false", name);
        json_set_bool(parameters, name, streq(text, "true"));
        break;
    }
    return 0;
}

static int read_query_pair(const Route *route, const char *name, char *text, Json *parameters, Error *err) {
    const char *near = NULL;

    for (const QueryParameter *known = route->query; known && known->name; known++) {
        if (streq(name, known->name))
            return read_value(known, text, parameters, err);
        if (!near && text_is_near(name, known->name))
            near = known->name;
    }
    if (near)
        return refuse(err, -EINVAL, "unknown parameter \"%s\"; did you mean \"%s\"?", name, near);
    return refuse(err, -EINVAL, "unknown parameter \"%.64s\"; a ? in a file's name is written %%3F", name);
}

static int read_query(const Route *route, const Request *request, Json *parameters, Error *err) {
    autodone(strv) Strv pairs = { 0 };

    request_query(request, &pairs);
    for (size_t i = 0; i < pairs.count && !(route->flags & ROUTE_OPEN); i += 2)
        if (read_query_pair(route, pairs.items[i], pairs.items[i + 1], parameters, err) < 0)
            return -EINVAL;
    return 0;
}

/* Refuses a body whose length is ambiguous, since a proxy in front of the worker might see it end
 * elsewhere. */
static int check_framing(const Request *request, Error *err) {
    const char *coding = request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING);

    if (coding &&
        (strcasecmp(coding, "chunked") != 0 || request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH)))
        return refuse(err, -EINVAL, "send either Content-Length or Transfer-Encoding: chunked");
    /* We do not support ranges, so a resumed upload would overwrite the file with only its last part. */
    if (request_header(request, MHD_HTTP_HEADER_CONTENT_RANGE))
        return refuse(err, -EINVAL, "Content-Range is not supported; send the whole file");
    return 0;
}

/* Returns whether the body is compressed or is a form. The worker unwraps neither, so the wrapping would
 * silently become part of an uploaded file. */
static bool body_is_wrapped(const Request *request) {
    const char *encoding = request_header(request, MHD_HTTP_HEADER_CONTENT_ENCODING);
    const char *type = request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE);
    return (encoding && strcasecmp(encoding, "identity") != 0) ||
           (type && strcasestr(type, "multipart/form-data"));
}

static bool has_token(const Config *config, const char *credentials) {
    if (!credentials || strncasecmp(credentials, "Bearer ", strlen("Bearer ")) != 0)
        return false;

    const char *token = credentials + strlen("Bearer");
    token += strspn(token, " ");
    size_t length = strlen(token);
    while (length > 0 && (token[length - 1] == ' ' || token[length - 1] == '\t'))
        length--;
    return config_token_matches(config, token, length);
}

static void refuse_route(Request *request, const Strv *allowed) {
    answer_refusal(request, allowed->count > 0 ? REFUSAL_METHOD_NOT_ALLOWED : REFUSAL_NOT_FOUND, NULL);
    if (allowed->count > 0) {
        autofree char *methods = strv_join(allowed, ", ");
        request_add_header(request, MHD_HTTP_HEADER_ALLOW, methods);
    }
}

void routed_copy_arguments(const Routed *routed, Json *object) {
    static const char *const address_names[] = { "orgId", "runId", "sessionId", NULL };

    JSON_FOREACH (parameter, routed->parameters)
        if (!list_find(address_names, parameter->key))
            json_set(object, parameter->key, json_copy(parameter));
}

void routes_serve(Request *request, void *context) {
    Worker *w = context;
    const char *credentials = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    bool authorized = has_token(&w->config, credentials);

    autodone(strv) Strv allowed = { 0 };
    const Route *route = find_route(request, &allowed);
    if (!authorized && !(route && route->flags & ROUTE_OPEN)) {
        answer_refusal(request, REFUSAL_UNAUTHORIZED, credentials ? "that is not the worker's token" : NULL);
        return;
    }
    if (authorized)
        request_trust(request);

    autoptr(json) Json *parameters = json_new_object();
    Error err;
    if (!route)
        refuse_route(request, &allowed);
    else if (check_framing(request, &err) < 0 || read_path(route, request, parameters, &err) < 0 ||
             read_query(route, request, parameters, &err) < 0)
        answer_refusal(request, REFUSAL_INVALID_REQUEST, err.message);
    else if (route->flags & ROUTE_BODY && body_is_wrapped(request))
        answer_refusal(request, REFUSAL_UNSUPPORTED_MEDIA_TYPE, NULL);
    else
        route->serve(&(Routed){ w, request, authorized, parameters });
}

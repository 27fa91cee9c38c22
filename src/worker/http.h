/* libmicrohttpd on the event loop, with deadlines for clients, and requests that can be answered later.
 *
 * A handler is called only from the loop, never from a function below. So whoever answers a request, or
 * resumes it, can go on using what the handler's on_end() will free. */
#pragma once

#include <microhttpd.h>

#include "base/json.h"

#define CONNECTIONS_MAX 2048
#define LENGTH_UNKNOWN MHD_SIZE_UNKNOWN

typedef struct Http Http;
typedef struct Request Request;

/* Each function may be NULL. Once the request has its answer, on_body() and on_complete() are not called. */
typedef struct RequestHooks {
    void (*on_body)(void *context, const char *data, size_t length);
    void (*on_complete)(void *context);
    /* Fills part of a streamed answer. Gives the count; 0 at its end; -EAGAIN to wait for request_resume();
     * or another error to cut the connection, so that the client sees that the answer is not whole. */
    ssize_t (*on_read)(void *context, char *data, size_t room);
    /* The last call: the answer has been sent, or the client has gone. */
    void (*on_end)(void *context);
    /* A client that stops sending has gone, and need not be waited for. */
    bool ends_with_client;
} RequestHooks;

typedef struct HttpOptions {
    uint64_t client_timeout_usec;
    /* The head has come, and none of the body has been asked for. */
    void (*on_request)(Request *request, void *context);
    void (*on_answer)(unsigned status, void *context);
    /* The last connection has closed, after http_drain(). */
    void (*on_drained)(void *context);
    void *context;
} HttpOptions;

/* Takes over the listening socket. */
int http_start(int listen_fd, const HttpOptions *options, Http **ret, Error *err);
/* Accepts no more connections, and closes each that is open after its next answer. Those that wait in the
 * backlog stay there, for the next worker. */
void http_drain(Http *http);
/* Cuts every connection. */
void http_free(Http *http);
size_t http_connection_count(const Http *http);

const char *request_method(const Request *request);
/* Still percent-encoded. */
const char *request_path(const Request *request);
const char *request_header(const Request *request, const char *name);
/* Of the body, or LENGTH_UNKNOWN if that comes in chunks. */
uint64_t request_length(const Request *request);
/* Adds the query's names and values in turn, still percent-encoded. */
void request_query(const Request *request, Strv *pairs);

/* The client has shown who it is, so its connection may stay idle for longer. */
void request_trust(Request *request);
void request_attach(Request *request, const RequestHooks *hooks, void *context);
/* From on_body(): take no more of the body until request_resume(). */
void request_pause(Request *request);
void request_resume(Request *request);

/* A request gets one answer. The first takes over the body. Headers may be added until control returns to
 * the loop. */
void request_answer(Request *request, unsigned status, const char *type, Buf *body);
void request_answer_stream(Request *request, const char *type, uint64_t length);
void request_add_header(Request *request, const char *name, const char *value);
bool request_is_answered(const Request *request);

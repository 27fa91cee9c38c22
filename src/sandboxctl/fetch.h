/* One blocking HTTP exchange with a worker. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct Fetch Fetch;
struct Fetch {
    const char *base_url;
    const char *method;
    const char *target; /* the path and the query */
    const char *run_id; /* for the load balancer; may be NULL */
    const char *accept; /* may be NULL */

    /* The request's body is one of these, or neither. */
    const char *json;
    size_t json_length;
    const int *upload_fd;
    uint64_t upload_bytes; /* or NOT_GIVEN */

    /* The body of a 200 goes here if this is set. Any other is added to `body`, and on_body() is told how
     * many bytes are new. */
    const int *download_fd;
    int (*on_body)(Fetch *fetch, size_t added, Error *err);

    /* Called at the first SIGINT or SIGTERM. If it returns true the exchange goes on; else, and at the second
     * signal, it ends with -EINTR. Without it the signals keep their usual effect. */
    bool (*on_interrupt)(Fetch *fetch);
    void *context;

    bool upload_ended;
    long status;
    Buf body;
};

int fetch_perform(Fetch *fetch, Error *err);
void fetch_done(Fetch *fetch);

/* Appends text with every byte percent-encoded that could mean something in a URL. */
int url_append_escaped(Buf *url, const char *text, Error *err);

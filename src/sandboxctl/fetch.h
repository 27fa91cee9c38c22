/* Makes one HTTP request to a worker with libcurl, and waits for the answer. */
#pragma once

#include "base/buf.h"
#include "sandboxctl/folders/pump.h"

typedef struct Fetch Fetch;
struct Fetch {
    const char *base_url;
    const char *method;
    const char *target; /* the path and the query */
    const char *run_id; /* for the load balancer; may be NULL */
    const char *accept; /* may be NULL */

    /* The request's body comes from json or from upload_fd. With neither, it has none. */
    const char *json;
    size_t json_length;
    const char *content_type; /* if that body is not JSON */
    const int *upload_fd;
    uint64_t upload_bytes; /* or NOT_GIVEN */

    /* If download_fd is set, the body of a 200 answer is written to it. Every other body is appended to
     * `body`. For a 200 answer, on_body() is then called with the number of new bytes. */
    const int *download_fd;
    int (*on_body)(Fetch *fetch, size_t added, Error *err);

    const Gauge *gauge; /* as in a Call; may be NULL */

    /* Called at the first SIGINT or SIGTERM. If it returns true, the request goes on until a second signal;
     * otherwise the request ends at once. Either ending gives -EINTR. If on_interrupt is NULL, the signals
     * keep their usual effect. */
    bool (*on_interrupt)(Fetch *fetch);
    void *context;

    /* fetch_perform() fills in the rest. */
    bool upload_ended;
    long status;
    Buf body;
};

int fetch_perform(Fetch *fetch, Error *err);
void fetch_done(Fetch *fetch);

/* Appends text, and percent-encodes every byte that has a special meaning in a URL. */
int url_append_escaped(Buf *url, const char *text, Error *err);

/* Sends a request to the target that the command line chose: the supervisor socket, the development backend
 * (--dev) or a worker (--url). If that target fails, no other is tried. */
#pragma once

#include "sandboxctl/command.h"
#include "sandboxctl/folders/pump.h"

/* One request, which is a dispatch or a control. Ctrl-C cancels a dispatch, and its result is still
 * returned. */
typedef struct Call {
    const char *request;
    size_t request_length;
    const char *id, *org_id, *run_id; /* NULL where not known */

    /* If set, this is called with the program's output as it is written. */
    int (*on_event)(const Json *event, void *context);
    void *context;

    /* These are only for put and get. Their request is an artifact or tree operation whose content
     * travels separately. */
    const int *upload_fd;   /* read to its end */
    uint64_t upload_bytes;  /* or NOT_GIVEN */
    const int *download_fd; /* receives the bytes, which are complete only if the result is ok */
    /* If a pump is at the other end of that descriptor, this is its gauge. It gives the progress, and an
     * upload whose pump has failed is abandoned. */
    const Gauge *gauge;
} Call;

/* Gives a dispatch's result or a control's answer. The result of a download from a worker has only status,
 * reason and message. Returns -EOPNOTSUPP if a worker does not know the route or one of its parameters. */
int target_call(const Invocation *inv, const Call *call, Json **ret_reply, Error *err);

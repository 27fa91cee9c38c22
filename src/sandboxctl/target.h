/* Sends a request to the target that the command line chose: the supervisor socket, the development backend
 * (--dev) or a worker (--url). If that target fails, no other is tried. */
#pragma once

#include "sandboxctl/command.h"
#include "sandboxctl/folders/pump.h"
#include "shared/supervisor-client/session.h"

/* One request: a dispatch, a control, or a session's step or control. Ctrl-C cancels a dispatch, and its
 * result is still returned. A call to a session that moves no file leaves the signals alone, so any thread
 * may make one. */
typedef struct Call {
    const char *request;
    size_t request_length;
    const char *id, *org_id, *run_id; /* NULL where not known */
    bool opens_session;
    const SessionPlace *session; /* If set, the request goes to this session. */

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

static inline bool call_catches_signals(const Call *call) {
    return !call->session || call->upload_fd || call->download_fd;
}

/* Gives a dispatch's result or a control's answer. The result of a download from a worker has only status,
 * reason and message. Returns -EOPNOTSUPP if a worker does not know the route or one of its parameters. */
int target_call(const Invocation *inv, const Call *call, Json **ret_reply, Error *err);

/* Where an operation goes: the supervisor socket, the development backend or a worker. Never a second choice.
 */
#pragma once

#include "sandboxctl/command.h"

/* One request, a dispatch or a control object. Ctrl-C cancels a dispatch, and its result still comes. */
typedef struct Call {
    const char *request;
    size_t request_length;
    const char *id, *org_id, *run_id; /* where known */

    /* If set, gets the program's output as it comes. */
    int (*on_event)(const Json *event, void *context);
    void *context;

    /* For put and get, whose request is the artifact operation without its content. */
    const char *artifact_path;
    bool is_executable;
    const int *upload_fd;   /* read to its end */
    uint64_t upload_bytes;  /* or NOT_GIVEN */
    const int *download_fd; /* gets the bytes; they count only if the result is ok */
} Call;

/* Gives the result, or a control's answer. A download from a worker gives only status, reason and message. */
int target_call(const Invocation *inv, const Call *call, Json **ret_reply, Error *err);

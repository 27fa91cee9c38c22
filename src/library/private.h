/* What the library's source files share. This header is not installed. */
#pragma once

#include "shared/verify/verify.h"

/* The public functions are the only symbols that the library exports. */
#pragma GCC visibility push(default)
#include "library/humanwork-sandbox.h"
#pragma GCC visibility pop

struct hws_client {
    char *socket_path;
    Keyring keys;
    Policy *policy;
    bool production;
    hws_output_handler on_output;
    void *context;
    Error err;
};

/* Verifies a result and wraps it for the caller, who then owns the document through it. This fills in
 * expected.common from the client and from the dispatch, which may be NULL. */
hws_result *judge_result(hws_client *client, const char *dispatch, SessionExpectations expected,
                         Json *document);
/* Returns a connection to the supervisor socket. */
int connect_to_supervisor(hws_client *client);
bool dispatch_opens_session(const char *text);

/* The new result owns document and findings. */
hws_result *judged_result_new(Json *document, Json *findings);

/* libhumanwork-sandbox: send a dispatch, judge the evidence of its result, and learn what the ledger should
 * say. Build with `pkg-config --cflags --libs humanwork-sandbox`.
 *
 * A function that returns int gives 0, or a negative errno that hws_client_error() explains. A returned
 * string lives as long as its object. An object serves one thread at a time; separate objects are
 * independent. If memory runs out, the process aborts. */
#ifndef HUMANWORK_SANDBOX_H
#define HUMANWORK_SANDBOX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct hws_client hws_client;
typedef struct hws_result hws_result;

/* A new client uses this host's supervisor socket and trusts this host's receipt key. */
hws_client *hws_client_new(void);
void hws_client_free(hws_client *client);
const char *hws_client_error(const hws_client *client);

void hws_client_set_socket(hws_client *client, const char *path);
/* Trusts the public keys in a PEM file, in place of this host's. Call it once for each file. */
int hws_client_trust_keys(hws_client *client, const char *path);
/* Makes the client compare each result's limits and operationManifestHash with a policy. policy_dir holds the
 * shipped policy, and config_dir the operator's files. */
int hws_client_load_policy(hws_client *client, const char *policy_dir, const char *config_dir);
/* Makes the client report a finding for any result from a host that has not passed the cutover gate. */
void hws_client_require_production(hws_client *client);

/* The handler receives the program's output as it is written. stream is "stdout" or "stderr". Returning false
 * cancels the operation, and hws_run() then fails with -ECANCELED. */
typedef bool (*hws_output_handler)(const char *stream, const char *data, size_t length, void *context);
void hws_client_on_output(hws_client *client, hws_output_handler handler, void *context);

/* Sends a dispatch, which is JSON text, waits for its result and verifies it. A return of 0 means only that
 * there is a result; hws_result_succeeded() tells whether the operation succeeded. */
int hws_run(hws_client *client, const char *dispatch, hws_result **ret);
/* Verifies a result that was obtained in another way, such as from a worker. dispatch is the text that was
 * sent, or NULL. */
int hws_verify(hws_client *client, const char *dispatch, const char *result, size_t result_length,
               hws_result **ret);
void hws_result_free(hws_result *result);

/* hws_verify() takes a session's closing result, and refuses its others. The next three verify one of those
 * each. dispatch is the text that opened the session, and request the text of the step; either may be NULL.
 */
int hws_verify_opening(hws_client *client, const char *dispatch, const char *result, size_t result_length,
                       hws_result **ret);
int hws_verify_step(hws_client *client, const char *dispatch, const char *request, const char *result,
                    size_t result_length, hws_result **ret);
int hws_verify_save(hws_client *client, const char *dispatch, const char *result, size_t result_length,
                    hws_result **ret);
/* Verifies a whole session. records holds each of its results or their receipts, from the opening to the
 * closing in the order of `sequence`, as JSON lines or as an array. *ret is the closing result, or its
 * record, with the findings of the whole chain. Their fields are such as "records[3].stdout". */
int hws_verify_chain(hws_client *client, const char *dispatch, const char *records, size_t records_length,
                     hws_result **ret);

/* True if the status is ok and the evidence holds. The program's own exit code may still be anything. */
bool hws_result_succeeded(const hws_result *result);

/* A finding is one way in which the evidence fails, so the evidence holds if there are none. For an index
 * past the last finding, the field and the problem are NULL. */
size_t hws_result_finding_count(const hws_result *result);
const char *hws_result_finding_field(const hws_result *result, size_t index);
const char *hws_result_finding_problem(const hws_result *result, size_t index);

/* Returns a field such as "status" or "limits.pidsMax": a string as it is, and any other value as JSON.
 * Returns NULL if the field is null or absent. The field "" is the whole result. */
const char *hws_result_get(hws_result *result, const char *field);
/* Returns the exact bytes of "stdout" or "stderr", followed by a NUL. ret_length may be NULL. */
const char *hws_result_output(hws_result *result, const char *stream, size_t *ret_length);

/* The next four functions tell the API that sent the dispatch what to write in its ledger and what to answer.
 * A result with findings counts as an error, whatever its status says. */
const char *hws_result_ledger_event(const hws_result *result);
/* Returns NULL if the operation succeeded. */
const char *hws_result_error_class(const hws_result *result);
unsigned hws_result_http_status(const hws_result *result);
/* Returns a JSON summary of under 4 KiB, which holds no output, arguments or file names. */
const char *hws_result_ledger_record(hws_result *result);

/* Sessions: one sandbox that stays alive for many steps. A handle uses its client, which must outlive it, so
 * the two serve one thread at a time. Another thread can reach the same session with a client and a handle of
 * its own. Sessions are found through this host's registry, whatever hws_client_set_socket() was given.
 *
 * Each result is verified. A refusal is no result: the call fails, and hws_session_refusal() gives the
 * reason. The code is -ENOENT for an unknown session or step, -ESHUTDOWN for a session that has ended, -EPIPE
 * for a step that has, -EBUSY for too many requests at once, -ETIMEDOUT for input that is not read, -EINVAL
 * for a faulty request, and otherwise -EPERM. */
typedef struct hws_session hws_session;

/* Sends a dispatch whose op is "session". If the session does not open, the handle is NULL, and the result
 * says why. */
int hws_session_open(hws_client *client, const char *dispatch, hws_session **ret_session,
                     hws_result **ret_result);
/* Gives a handle for a session that is open already. org_id and run_id must match it, unless they are NULL.
 */
int hws_session_find(hws_client *client, const char *org_id, const char *run_id, const char *session_id,
                     hws_session **ret);
/* Frees the handle. The session lives on until it is closed, is idle or reaches its lifetime. */
void hws_session_free(hws_session *session);
const char *hws_session_id(const hws_session *session);
/* Returns the reason for which the latest call was refused, such as "step_forgotten", or NULL. */
const char *hws_session_refusal(const hws_session *session);

/* Sends a step, which is JSON text, and waits for its result. Its output goes to the client's handler as it
 * is written. If the handler returns false, the step is ended, unless it was given an id. */
int hws_session_step(hws_session *session, const char *step, hws_result **ret);
/* Sends a step that has "background": true. If it is running, this gives its id and a NULL result, and
 * otherwise a NULL id and its result. The id lasts until the next hws_session_start() or
 * hws_session_describe(). */
int hws_session_start(hws_session *session, const char *step, const char **ret_step_id,
                      hws_result **ret_result);
/* Passes a step's kept output from *offset, which starts at 0, to the client's handler, and advances *offset.
 * If there is none, it waits for up to wait_ms. The result is NULL while the step runs. */
int hws_session_read(hws_session *session, const char *step_id, uint64_t *offset, unsigned wait_ms,
                     hws_result **ret);
/* Writes to a step's standard input, and with close then ends it. */
int hws_session_write(hws_session *session, const char *step_id, const void *data, size_t length, bool close);
/* signal is a name, such as "SIGTERM". */
int hws_session_signal(hws_session *session, const char *step_id, const char *signal);
int hws_session_resize(hws_session *session, const char *step_id, unsigned columns, unsigned rows);
/* Gives the session's state as JSON, which lasts as long as a step's id does. It is not evidence. */
int hws_session_describe(hws_session *session, const char **ret_json);

int hws_session_save(hws_session *session, hws_result **ret);
/* Gives the closing result. If the save fails, this gives the save's result, whose eventType is
 * "sandbox.session.saved", and the session stays open. */
int hws_session_close(hws_session *session, bool save, hws_result **ret);

#ifdef __cplusplus
}
#endif

#endif

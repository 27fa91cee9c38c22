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

#ifdef __cplusplus
}
#endif

#endif

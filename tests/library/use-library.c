/* Drives the library through its public header alone, and prints one line of JSON for each result.
 *
 *   use-library run DISPATCH                            sends it; output "stop" cancels it
 *   use-library verify DISPATCH POLICY_DIR CONFIG_DIR   judges each line of standard input
 *   use-library FORM DISPATCH [REQUEST]                 judges all of it as an opening, step, save or chain
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "library/humanwork-sandbox.h"

static void print_verdict(hws_result *result) {
    const char *error_class = hws_result_error_class(result),
               *pids = hws_result_get(result, "limits.pidsMax");
    size_t length = 0;
    const char *output = hws_result_output(result, "stdout", &length);

    printf("{\"succeeded\":%s,\"event\":\"%s\",\"class\":\"%s\",\"http\":%u,\"hasPidsMax\":%s,\"fields\":[",
           hws_result_succeeded(result) ? "true" : "false", hws_result_ledger_event(result),
           error_class ? error_class : "", hws_result_http_status(result), pids ? "true" : "false");
    for (size_t i = 0; i < hws_result_finding_count(result); i++)
        printf("%s\"%s\"", i > 0 ? "," : "", hws_result_finding_field(result, i));
    printf("],\"stdoutHex\":\"");
    for (size_t i = 0; i < length; i++)
        printf("%02x", (unsigned char) output[i]);
    printf("\",\"record\":%s}\n", hws_result_ledger_record(result));
    hws_result_free(result);
}

static bool relay(const char *stream, const char *data, size_t length, void *file) {
    fprintf(file, "%s: %.*s", stream, (int) length, data);
    return !strstr(data, "stop");
}

static int run(hws_client *client, const char *dispatch) {
    hws_result *result;

    hws_client_on_output(client, relay, stderr);
    int r = hws_run(client, dispatch, &result);
    if (r == 0)
        print_verdict(result);
    return r;
}

static int verify_lines(hws_client *client, const char *dispatch, const char *policy, const char *config) {
    char *line = NULL;
    size_t allocated = 0;

    int r = hws_client_load_policy(client, policy, config);
    for (ssize_t length; r == 0 && (length = getline(&line, &allocated, stdin)) > 0;) {
        hws_result *result;
        r = hws_verify(client, dispatch, line, (size_t) length, &result);
        if (r == 0)
            print_verdict(result);
    }
    free(line);
    return r;
}

static int verify_input(hws_client *client, const char *form, const char *dispatch, const char *request) {
    char *text = NULL;
    size_t allocated = 0;
    hws_result *result;

    ssize_t n = getdelim(&text, &allocated, '\0', stdin);
    size_t length = n < 0 ? 0 : (size_t) n;
    int r = strcmp(form, "opening") == 0 ? hws_verify_opening(client, dispatch, text, length, &result)
            : strcmp(form, "step") == 0  ? hws_verify_step(client, dispatch, request, text, length, &result)
            : strcmp(form, "save") == 0  ? hws_verify_save(client, dispatch, text, length, &result)
                                         : hws_verify_chain(client, dispatch, text, length, &result);
    if (r == 0)
        print_verdict(result);
    free(text);
    return r;
}

int main(int argc, char **argv) {
    if (argc < 3 || argc > 5)
        return EXIT_FAILURE;

    hws_client *client = hws_client_new();
    int r = strcmp(argv[1], "run") == 0 ? run(client, argv[2])
            : argc == 5                 ? verify_lines(client, argv[2], argv[3], argv[4])
                                        : verify_input(client, argv[1], argv[2], argv[3]);
    if (r < 0)
        fprintf(stderr, "%s: %s\n", strerrorname_np(-r), hws_client_error(client));
    hws_client_free(client);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

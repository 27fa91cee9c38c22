/* Makes the library's calls for sessions through its public header alone. Each line of standard input is a
 * call, with tabs between its words, and gets one line of JSON:
 *
 *   open DISPATCH   find ID   step STEP   start STEP   wait ID   write ID TEXT TIMES   end ID
 *   signal ID NAME   resize ID COLUMNS ROWS   describe   save   close   discard   run DISPATCH */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "library/humanwork-sandbox.h"

typedef struct State {
    hws_client *client;
    hws_session *session;
    hws_result *result;
    const char *step_id, *json;
} State;

static bool print_hex(const char *stream, const char *data, size_t length, void *context) {
    for (size_t i = 0; i < length && strcmp(stream, "stdout") == 0; i++)
        fprintf(context, "%02x", (unsigned char) data[i]);
    return true;
}

static int wait_for(State *s, const char *step_id) {
    uint64_t offset = 0;
    int r = 0;

    while (r == 0 && !s->result)
        r = hws_session_read(s->session, step_id, &offset, 60000, &s->result);
    return r;
}

static int write_repeatedly(State *s, const char *step_id, const char *text, size_t times) {
    size_t length = strlen(text);
    char *data = malloc(length * times);
    if (!data)
        abort();

    for (size_t i = 0; i < length * times; i++)
        data[i] = text[i % length];
    int r = hws_session_write(s->session, step_id, data, length * times, false);
    free(data);
    return r;
}

static unsigned number(const char *text) {
    return (unsigned) strtoul(text, NULL, 10);
}

static int call(State *s, const char *const *words) {
#define IS(name) (strcmp(words[0], name) == 0)
    if (IS("open") || IS("find")) {
        hws_session_free(s->session);
        s->session = NULL;
        return IS("open") ? hws_session_open(s->client, words[1], &s->session, &s->result)
                          : hws_session_find(s->client, NULL, NULL, words[1], &s->session);
    }
    if (IS("run"))
        return hws_run(s->client, words[1], &s->result);
    if (IS("step"))
        return hws_session_step(s->session, words[1], &s->result);
    if (IS("start"))
        return hws_session_start(s->session, words[1], &s->step_id, &s->result);
    if (IS("wait"))
        return wait_for(s, words[1]);
    if (IS("write"))
        return write_repeatedly(s, words[1], words[2], number(words[3]));
    if (IS("end"))
        return hws_session_write(s->session, words[1], NULL, 0, true);
    if (IS("signal"))
        return hws_session_signal(s->session, words[1], words[2]);
    if (IS("resize"))
        return hws_session_resize(s->session, words[1], number(words[2]), number(words[3]));
    if (IS("describe"))
        return hws_session_describe(s->session, &s->json);
    if (IS("save"))
        return hws_session_save(s->session, &s->result);
    return hws_session_close(s->session, IS("close"), &s->result);
#undef IS
}

static void print_name(const char *key, const char *name) {
    if (name)
        printf(",\"%s\":\"%s\"", key, name);
}

static void report(const State *s, int code) {
    print_name("error", code < 0 ? strerrorname_np(-code) : NULL);
    print_name("session", s->session ? hws_session_id(s->session) : NULL);
    print_name("refusal", s->session ? hws_session_refusal(s->session) : NULL);
    print_name("step", s->step_id);
    if (s->json)
        printf(",\"state\":%s", s->json);
    if (s->result) {
        printf(",\"result\":%s,\"findings\":[", hws_result_get(s->result, ""));
        for (size_t i = 0; i < hws_result_finding_count(s->result); i++)
            printf("%s\"%s\"", i > 0 ? "," : "", hws_result_finding_field(s->result, i));
        putchar(']');
    }
}

int main(void) {
    State s = { hws_client_new() };
    char *line = NULL;
    size_t allocated = 0;

    hws_client_on_output(s.client, print_hex, stdout);
    while (getline(&line, &allocated, stdin) > 0) {
        const char *words[4];
        char *rest = line;
        for (size_t i = 0; i < 4; i++)
            words[i] = rest ? strsep(&rest, "\t\n") : "";

        printf("{\"liveHex\":\"");
        int r = call(&s, words);
        putchar('"');
        report(&s, r);
        puts("}");
        fflush(stdout);
        hws_result_free(s.result);
        s = (State){ s.client, s.session };
    }
    free(line);
    hws_session_free(s.session);
    hws_client_free(s.client);
    return EXIT_SUCCESS;
}

/* The library's client: it sends a dispatch to the supervisor, and has the result verified. */
#include "shared/supervisor-client/client.h"

#include "base/alloc.h"
#include "library/private.h"

hws_client *hws_client_new(void) {
    return new0(hws_client);
}

void hws_client_free(hws_client *client) {
    if (!client)
        return;
    free(client->socket_path);
    keyring_done(&client->keys);
    policy_free(client->policy);
    free(client);
}

const char *hws_client_error(const hws_client *client) {
    return client->err.message;
}

static void replace_string(char **string, const char *value) {
    free(*string);
    *string = value ? xstrdup(value) : NULL;
}

void hws_client_set_socket(hws_client *client, const char *path) {
    replace_string(&client->socket_path, path);
}

int hws_client_trust_keys(hws_client *client, const char *path) {
    if (!path)
        return refuse(&client->err, -EINVAL, "the path of the keys is NULL");
    return keyring_add_file(&client->keys, path, &client->err);
}

int hws_client_load_policy(hws_client *client, const char *policy_dir, const char *config_dir) {
    autodone(settings) Settings settings = { 0 };
    Policy *policy;

    if (!policy_dir || !config_dir)
        return refuse(&client->err, -EINVAL, "a directory of the policy is NULL");
    int r = settings_load(&settings, &client->err);
    if (r < 0)
        return r;
    replace_string(&settings.policy_dir, policy_dir);
    replace_string(&settings.config_dir, config_dir);
    r = policy_load(&settings, &policy, &client->err);
    if (r < 0)
        return r;

    policy_free(client->policy);
    client->policy = policy;
    return 0;
}

void hws_client_require_production(hws_client *client) {
    client->production = true;
}

void hws_client_on_output(hws_client *client, hws_output_handler handler, void *context) {
    client->on_output = handler;
    client->context = context;
}

static int pass_output(const Json *event, void *context) {
    const hws_client *client = context;
    const Json *data = json_get(event, "data");

    if (!json_string(data))
        return 0;
    return client->on_output(json_string(json_get(event, "event")), data->text, data->length, client->context)
               ? 0
               : -ECANCELED;
}

int connect_to_supervisor(hws_client *client) {
    autodone(settings) Settings settings = { 0 };

    if (client->socket_path)
        return client_connect(client->socket_path, &client->err);
    int r = settings_load(&settings, &client->err);
    return r < 0 ? r : client_connect(settings.supervisor_socket, &client->err);
}

bool dispatch_opens_session(const char *text) {
    autoptr(json) Json *document = NULL;

    (void) json_parse(text, strlen(text), JSON_LIMITS_DEFAULT, &document, NULL);
    return streq(json_string(json_get(document, "op")), SESSION_OP);
}

int hws_run(hws_client *client, const char *dispatch, hws_result **ret) {
    if (!dispatch)
        return refuse(&client->err, -EINVAL, "the dispatch is NULL");
    if (dispatch_opens_session(dispatch))
        return refuse(&client->err, -EINVAL, "a session is opened with hws_session_open()");
    autoclose int fd = connect_to_supervisor(client);
    if (fd < 0)
        return fd;

    Exchange exchange = {
        .request = dispatch,
        .request_length = strlen(dispatch),
        .on_event = client->on_output ? pass_output : NULL,
        .want_output = client->on_output,
        .content_bytes = NOT_GIVEN,
        .context = client,
    };
    Json *document;
    int r = client_exchange(fd, &exchange, &document, &client->err);
    if (r < 0)
        return r;
    *ret = judge_result(client, dispatch, (SessionExpectations){ .form = FORM_OPERATION }, document);
    return 0;
}

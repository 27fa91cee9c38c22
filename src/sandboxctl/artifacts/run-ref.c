#include "sandboxctl/artifacts/run-ref.h"

#include "shared/protocol/names.h"
#include "shared/protocol/result.h"

int run_ref_work(const Invocation *inv, int (*work)(const RunRef *run, Error *err), Error *err) {
    autodone(session_ref) SessionRef session = SESSION_REF_CLOSED;
    RunRef run = { inv, option_value(inv, "org", DEFAULT_ORG), option_value(inv, "run", DEFAULT_RUN) };

    if (option_given(inv, "session")) {
        int r = session_ref_open(&session, inv, option_value(inv, "session", NULL), err);
        if (r < 0)
            return r;
        run.session = &session;
    }
    return work(&run, err);
}

int run_ref_lacks(const RunRef *run, const char *path, Error *err) {
    if (run->session)
        return refuse(err, -ENOENT, "the session %s has no \"%s\" in /workspace/output",
                      run->session->place.id, path);
    return refuse(err, -ENOENT, "the run %s has no artifact \"%s\"", run->run_id, path);
}

Json *run_ref_control(const RunRef *run, ControlKind kind) {
    Json *control = control_new(kind);

    json_set_string(control, "orgId", run->org_id);
    json_set_string(control, "runId", run->run_id);
    return control;
}

/* The step's args are the control's own fields, and its payload is the control's answer. */
static int ask_as_step(const SessionRef *session, const Json *control, Json **ret_answer, Error *err) {
    static const char *const left_out[] = { "control", "orgId", "runId", NULL };
    autoptr(json) Json *step =
                           compose_step(json_get(control, "path") ? OP_ARTIFACT_DELETE : OP_ARTIFACT_LIST),
                       *result = NULL;

    JSON_FOREACH (field, control)
        if (!list_find(left_out, field->key))
            json_set(json_get(step, "args"), field->key, json_copy(field));
    int r = session_ref_ask(session, step, &result, err);
    if (r >= 0)
        *ret_answer = json_take(result, "payload");
    return r;
}

int run_ref_ask(const RunRef *run, const Json *control, Json **ret_answer, Error *err) {
    autoptr(json) Json *answer = NULL;

    if (run->session)
        return ask_as_step(run->session, control, ret_answer, err);
    int r = compose_call(run->inv, control, &(Call){ 0 }, &answer, err);
    if (r >= 0 && json_get(answer, "status"))
        r = result_expect_ok(answer, err);
    if (r >= 0)
        *ret_answer = move_ptr(&answer);
    return r;
}

int run_ref_transfer(const RunRef *run, OperationKind kind, const char *path, const Json *more_args,
                     const Call *call, Json **ret_result, Error *err) {
    autoptr(json) Json *request =
        run->session ? compose_step(kind) : compose_dispatch(kind, run->org_id, run->run_id);
    Json *args = json_get(request, "args");

    json_set_string(args, "path", path);
    JSON_FOREACH (argument, more_args)
        json_set(args, argument->key, json_copy(argument));
    json_set_u64(request, "timeoutMs", INT32_MAX); /* as long as the host allows */
    int r = *path ? compose_check_text(path, "the name", err)
                  : refuse(err, -EINVAL, "the artifact's name is empty");
    if (r < 0)
        return r;
    return run->session ? session_ref_call(run->session, request, call, ret_result, err)
                        : compose_call(run->inv, request, call, ret_result, err);
}

int transfer_conclude(const Invocation *inv, const Json *result, Error *err) {
    if (!option_given(inv, "json"))
        return result_expect_ok(result, err);
    print_json(result);
    return result_status(result) != STATUS_OK;
}

bool path_is_whole_run(const char *path) {
    autofree char *tidy = artifact_path_tidy(path);
    return *path && !*tidy;
}

#include "sandboxctl/artifacts/run-ref.h"

#include "shared/protocol/names.h"
#include "shared/protocol/result.h"

RunRef run_ref_of(const Invocation *inv) {
    return (RunRef){ inv, option_value(inv, "org", DEFAULT_ORG), option_value(inv, "run", DEFAULT_RUN) };
}

Json *run_ref_control(const RunRef *run, ControlKind kind) {
    Json *control = control_new(kind);

    json_set_string(control, "orgId", run->org_id);
    json_set_string(control, "runId", run->run_id);
    return control;
}

int run_ref_ask(const RunRef *run, const Json *control, Json **ret_answer, Error *err) {
    autoptr(json) Json *answer = NULL;

    int r = compose_call(run->inv, control, &(Call){ 0 }, &answer, err);
    if (r >= 0 && json_get(answer, "status"))
        r = result_expect_ok(answer, err);
    if (r >= 0)
        *ret_answer = move_ptr(&answer);
    return r;
}

int run_ref_transfer(const RunRef *run, OperationKind kind, const char *path, const Json *more_args,
                     const Call *call, Json **ret_result, Error *err) {
    autoptr(json) Json *dispatch = compose_dispatch(kind, run->org_id, run->run_id);
    Json *args = json_get(dispatch, "args");

    json_set_string(args, "path", path);
    JSON_FOREACH (argument, more_args)
        json_set(args, argument->key, json_copy(argument));
    json_set_u64(dispatch, "timeoutMs", INT32_MAX); /* as long as the host allows */
    int r = *path ? compose_check_text(path, "the name", err)
                  : refuse(err, -EINVAL, "the artifact's name is empty");
    return r < 0 ? r : compose_call(run->inv, dispatch, call, ret_result, err);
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

/* sandboxctl rm: deletes a file, a link or a folder of a run, or the run itself. */
#include "sandboxctl/artifacts/run-ref.h"

/* Returns 1 if something was deleted, and 0 if there was nothing to delete. */
static int ask_to_delete(const RunRef *run, const Json *control, Error *err) {
    autoptr(json) Json *answer = NULL;

    int r = run_ref_ask(run, control, &answer, err);
    return r < 0 ? r : json_is_true(json_get(answer, "deleted"));
}

static int delete_path(const RunRef *run, const char *path, Error *err) {
    autoptr(json) Json *control = run_ref_control(run, CONTROL_DELETE_ARTIFACT);

    if (path_is_whole_run(path) && run->session)
        return refuse(err, -EINVAL, "\"%s\" is the whole workspace; delete the entries in it instead", path);
    if (path_is_whole_run(path))
        return refuse(err, -EINVAL, "\"%s\" is the whole run; to delete it, give --whole-run and no path",
                      path);
    json_set_string(control, "path", path);
    int r = compose_check_text(path, "the name", err);
    if (r >= 0)
        r = ask_to_delete(run, control, err);
    return r == 0 ? run_ref_lacks(run, path, err) : r;
}

static int delete_run(const RunRef *run, Error *err) {
    autoptr(json) Json *control = run_ref_control(run, CONTROL_DELETE_RUN);

    int r = ask_to_delete(run, control, err);
    return r == 0 ? refuse(err, -ENOENT, "there is no run %s", run->run_id) : r;
}

static int rm_in(const RunRef *run, Error *err) {
    const Invocation *inv = run->inv;
    bool is_whole_run = option_given(inv, "whole-run");

    if (is_whole_run == (inv->operands.count > 0))
        return refuse(err, -EINVAL, "give either a path or --whole-run");
    if (is_whole_run && run->session)
        return refuse(err, -EINVAL, "--whole-run deletes a stored run, and does not go with --session");
    int r = is_whole_run ? delete_run(run, err) : delete_path(run, inv->operands.items[0], err);
    return r < 0 ? r : 0;
}

static int rm(const Invocation *inv, Error *err) {
    return run_ref_work(inv, rm_in, err);
}

static const Option rm_options[] = {
    { "whole-run", NULL, "Delete the run, with its logs" }, ORG_OPTION, RUN_OPTION, SESSION_OPTION, { 0 },
};

DEFINE_COMMAND(rm, .name = "rm", .operands = "[PATH]",
               .summary = "Delete a file or a link of a run, or with a final slash a folder",
               .options = rm_options, .max_operands = 1, .flags = COMMAND_DEV | COMMAND_URL, .run = rm)

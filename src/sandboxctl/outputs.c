#include "sandboxctl/outputs.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "shared/protocol/names.h"
#include "shared/protocol/result.h"

static int list_run(const Invocation *inv, const Json *ids, Json **ret, Error *err) {
    return artifacts_list(inv, json_string(json_get(ids, "orgId")), json_string(json_get(ids, "runId")), NULL,
                          ret, err);
}

int outputs_expect(const Invocation *inv, const Json *dispatch, Outputs *o, Error *err) {
    autoptr(json) Json *files = NULL;
    bool may_have_files = option_given(inv, "run") || option_given(inv, "input");

    int r = may_have_files ? list_run(inv, dispatch, &files, err) : 0;
    JSON_FOREACH (file, files)
        strv_take(&o->before, json_to_string(file, JSON_CANONICAL));
    strv_sort(&o->before);
    o->checkout = json_find(dispatch, "args.checkout");
    return r;
}

static bool is_output(const Outputs *o, const Result *result, const Json *file) {
    const Json *listed = result->artifacts;
    const char *path = json_string(json_get(file, "path"));

    if (!path || !listed || artifact_path_is_reserved(path))
        return false;
    JSON_FOREACH (artifact, listed)
        if (streq(json_string(json_get(artifact, "path")), path))
            return !json_get(artifact, "skipped");
    if (result->artifacts_total <= listed->count)
        return false;

    JSON_FOREACH (selection, o->checkout) {
        autofree char *tidy = artifact_path_tidy(selection->text);
        if (!*tidy || path_below(path, tidy))
            return true;
    }
    autofree char *text = json_to_string(file, JSON_CANONICAL);
    return o->before.count == 0 ||
           !bsearch(&text, o->before.items, o->before.count, sizeof text, strv_compare);
}

static int fetch_one(const Invocation *inv, const Result *result, const Json *artifact, const char *directory,
                     Error *err) {
    const char *path = json_string(json_get(artifact, "path"));
    if (!path || artifact_path_fault(path))
        return refuse(err, -EBADMSG, "the list of artifacts has a path that is not safe to write to");

    /* The sandboxed program chose the path, so follow no link on the way: one could lead out of the
     * directory. */
    autofree char *local_path = xasprintf("%s/%s", directory, path), *folder = path_dirname(path);
    autoclose int top_fd = dir_open_at(AT_FDCWD, directory);
    autoclose int fd = top_fd < 0 ? top_fd : open_beneath(top_fd, folder, O_PATH | O_DIRECTORY, 0);
    if (fd == -ELOOP)
        return refuse(err, fd, "%s lies behind a link, which is not followed", local_path);
    if (fd == -ENOENT && top_fd >= 0)
        fd = dir_make_at(top_fd, folder, 0777);
    if (fd < 0)
        return fail(err, fd, "create the folder of %s", local_path);

    autoptr(json) Json *read = NULL;
    int r = artifact_get_over(inv, result->org_id, result->run_id, path, local_path,
                              json_is_true(json_get(artifact, "executable")) ? 0777 : 0666, &read, err);
    return r < 0 ? r : result_expect_ok(read, err);
}

int outputs_fetch(const Invocation *inv, const Outputs *o, const Json *result, const char *directory,
                  Error *err) {
    autoptr(json) Json *files = NULL;

    const Result fields = result_read(result);
    int r = fields.artifacts_total > 0 ? list_run(inv, result, &files, err) : 0;
    JSON_FOREACH (file, files)
        if (r >= 0 && is_output(o, &fields, file))
            r = fetch_one(inv, &fields, file, directory, err);
    return r;
}

void outputs_done(Outputs *o) {
    strv_done(&o->before);
}

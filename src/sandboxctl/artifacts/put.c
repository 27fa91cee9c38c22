/* sandboxctl put: saves a file, a folder or the contents of an archive in a run. */
#include "base/alloc.h"
#include "sandboxctl/artifacts/upload.h"

static int choose_whole_run(const char *given, bool is_tree, char **ret, Error *err) {
    if (!is_tree)
        return refuse(err, -EINVAL, "--whole-run takes a folder, or an archive with --unpack");
    if (given && !path_is_whole_run(given))
        return refuse(err, -EINVAL, "with --whole-run, leave out the path \"%s\"", given);
    *ret = xstrdup(".");
    return 0;
}

/* A path that ends with a slash names the folder to put the source into, under the source's own name. Any
 * other path names what is replaced. */
static int choose_path(const Invocation *inv, char **ret, Error *err) {
    const char *source = inv->operands.items[0], *given = inv->operands.items[1];
    bool is_archive = option_given(inv, "unpack"), is_tree = is_archive || upload_is_folder(source);

    if (option_given(inv, "whole-run"))
        return choose_whole_run(given, is_tree, ret, err);
    if (is_tree && given && path_is_whole_run(given) && (is_archive || !endswith(given, "/")))
        return refuse(
            err, -EINVAL,
            "\"%s\" is the whole run; name a folder in it, or give --whole-run to replace all of it", given);
    if (given && !endswith(given, "/")) {
        *ret = xstrdup(given);
        return 0;
    }

    if (is_archive)
        return refuse(err, -EINVAL,
                      "name the folder that the archive replaces, without a final slash: sandboxctl put "
                      "--unpack FILE PATH");
    autofree char *name = upload_own_name(source);
    if (streq(source, "-") || !*name)
        return refuse(err, -EINVAL, "give the artifact a name: sandboxctl put %s PATH", source);
    *ret = xasprintf("%s%s", given ? given : "", name);
    return 0;
}

static int put_in(const RunRef *run, Error *err) {
    const Invocation *inv = run->inv;
    const char *source = inv->operands.items[0];
    autofree char *path = NULL;
    autoptr(json) Json *result = NULL;

    int r = choose_path(inv, &path, err);
    if (r >= 0)
        r = option_given(inv, "unpack") ? upload_archive(run, source, path, &result, err)
                                        : upload(run, source, path, &result, err);
    return r < 0 ? r : transfer_conclude(inv, result, err);
}

static int put(const Invocation *inv, Error *err) {
    return run_ref_work(inv, put_in, err);
}

static const Option put_options[] = {
    { "unpack", NULL, "FILE is a tar or zip archive, whose contents replace the folder PATH" },
    { "whole-run", NULL, "Replace all of the run, but for its logs, with the folder or archive" },
    ORG_OPTION,
    RUN_OPTION,
    SESSION_OPTION,
    { "json", NULL, "Print the operation's result" },
    { 0 },
};

DEFINE_COMMAND(put, .name = "put", .operands = "FILE [PATH]",
               .summary = "Save a file, a folder, or - for standard input, in a run", .options = put_options,
               .min_operands = 1, .max_operands = 2, .flags = COMMAND_DEV | COMMAND_URL, .run = put)

/* sandboxctl run: runs a program in a sandbox, and passes on its output and its exit status. */
#include <signal.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "sandboxctl/advice.h"
#include "sandboxctl/artifacts/listing.h"
#include "sandboxctl/artifacts/outputs.h"
#include "sandboxctl/artifacts/upload.h"
#include "sandboxctl/interrupt.h"
#include "shared/protocol/control.h"
#include "shared/protocol/names.h"
#include "shared/protocol/result.h"

/* These follow the conventions of timeout(1), env(1) and the shells. */
enum {
    EXIT_TIMEOUT = 124,
    EXIT_OUR_FAILURE = 125,
    EXIT_DENIED = 126,
    EXIT_CANCELLED = 130,
};

/* This much still fits in a request after it has been encoded as base64. */
#define STDIN_MAX_BYTES (20 * MIB)
#define SKIPPED_NAMED_MAX 3

static Json *entry_point_path(const char *name) {
    return strchr(name, '/') ? json_new_string(name) : json_new_printf(ENTRY_POINT_DIR "/%s", name);
}

/* --allow takes the name of an entry point or of a runtime, but a dispatch can name only entry points. Any
 * one of them brings in its whole runtime, so we ask the host for the runtime's entry points and name the
 * first. */
static int add_allowed(const Invocation *inv, Json *allowed, Error *err) {
    autodone(strv) Strv names = { 0 };
    autoptr(json) Json *question = control_new(CONTROL_RUNTIMES), *answer = NULL;

    option_values(inv, "allow", &names);
    int r = names.count > 0 ? compose_call(inv, question, &(Call){ 0 }, &answer, err) : 0;
    if (r < 0)
        return r;

    STRV_FOREACH (name, &names) {
        const Json *entry_points = NULL;
        JSON_FOREACH (runtime, json_get(answer, "runtimes"))
            if (streq(json_string(json_get(runtime, "name")), name))
                entry_points = json_get(runtime, "entryPoints");
        json_append(allowed, entry_points && entry_points->count > 0 ? json_copy(entry_points->items[0])
                                                                     : entry_point_path(name));
    }
    return 0;
}

static int set_argv(const Invocation *inv, Json *dispatch, Error *err) {
    Json *argv = json_set_array(json_get(dispatch, "args"), "argv"),
         *allowed = json_get(dispatch, "allowedExecutables");

    STRV_FOREACH (argument, &inv->operands) {
        if (compose_check_text(argument, "the argument", err) < 0)
            return -EINVAL;
        json_append(argv, argv->count == 0 ? entry_point_path(argument) : json_new_string(argument));
    }
    json_append(allowed, json_copy(argv->items[0]));
    return add_allowed(inv, allowed, err);
}

static int set_number(const Invocation *inv, const char *option, Json *object, const char *key, Error *err) {
    uint64_t value = 0;
    int r = option_u64(inv, option, &value, err);
    if (r >= 0 && option_given(inv, option))
        json_set_u64(object, key, value);
    return r;
}

static void set_text(const Invocation *inv, const char *option, Json *object, const char *key) {
    if (option_given(inv, option))
        json_set_string(object, key, option_value(inv, option, NULL));
}

static void set_list(const Invocation *inv, const char *option, Json *object, const char *key) {
    autodone(strv) Strv values = { 0 };
    option_values(inv, option, &values);
    if (values.count > 0)
        json_set(object, key, json_new_strv(&values));
}

static int set_stdin(Json *args, Error *err) {
    autodone(buf) Buf input = { .limit = STDIN_MAX_BYTES };

    int r = buf_read_all(&input, STDIN_FILENO);
    if (r == -ENOBUFS)
        return refuse(err, r, "standard input is larger than %s; pass it with --input",
                      format_bytes(STDIN_MAX_BYTES).text);
    if (r < 0)
        return fail(err, r, "read standard input");

    autofree char *encoded = base64_encode(buf_string(&input), input.length);
    json_set_string(args, "stdinBase64", encoded);
    return 0;
}

static int fill_dispatch(const Invocation *inv, Json *dispatch, Error *err) {
    Json *args = json_get(dispatch, "args");

    set_text(inv, "id", dispatch, "id");
    set_text(inv, "network", dispatch, "network");
    set_text(inv, "cwd", args, "cwd");
    set_list(inv, "artifact", args, "inputs");
    set_list(inv, "checkout", args, "checkout");
    set_list(inv, "egress", args, "egress");
    if (option_given(inv, "truncate"))
        json_set_string(args, "onOutputCap", "truncate");

    if (set_number(inv, "timeout", dispatch, "timeoutMs", err) < 0 ||
        set_number(inv, "stdio-max", dispatch, "stdioMaxBytes", err) < 0)
        return -EINVAL;
    int r = set_argv(inv, dispatch, err);
    return r < 0 || !option_given(inv, "stdin") ? r : set_stdin(args, err);
}

/* Uploads the files and folders of --input. If an upload fails, ret_failure gets its result, which the
 * command then reports in place of the program's. */
static int put_inputs(const RunRef *ref, Json *args, Json **ret_failure, Error *err) {
    autodone(strv) Strv sources = { 0 }, names = { 0 };

    option_values(ref->inv, "input", &sources);
    STRV_FOREACH (source, &sources) {
        if (access(source, R_OK) < 0)
            return fail(err, -errno, "read %s", source);
        autofree char *name = upload_own_name(source);
        if (!*name)
            return refuse(err, -EINVAL, "%s has no name to appear under in /workspace/input", source);
        if (strv_contains(&names, name))
            return refuse(err, -EINVAL, "two inputs have the name %s", name);
        strv_add(&names, name);
    }

    for (size_t i = 0; i < names.count; i++) {
        autoptr(json) Json *result = NULL;
        int r = upload(ref, sources.items[i], names.items[i], &result, err);
        if (r < 0 || result_status(result) != STATUS_OK) {
            *ret_failure = move_ptr(&result);
            return r;
        }
        Json *inputs = json_get(args, "inputs");
        json_append(inputs ? inputs : json_set_array(args, "inputs"), json_new_string(names.items[i]));
    }
    return 0;
}

static int print_bytes(const Json *object, const char *key, bool is_stdout) {
    autodone(buf) Buf bytes = { 0 };
    result_stream_bytes(object, key, &bytes);
    return write_until_interrupted(is_stdout ? STDOUT_FILENO : STDERR_FILENO, bytes.data, bytes.length);
}

/* After Ctrl-C, output is dropped if its reader is not keeping up, so that we can still send the cancel and
 * receive the result. */
static int print_event(const Json *event, void *was_dropped) {
    const char *name = json_string(json_get(event, "event"));
    if (*(bool *) was_dropped || (!streq(name, "stdout") && !streq(name, "stderr")))
        return 0;

    int r = print_bytes(event, "data", streq(name, "stdout"));
    *(bool *) was_dropped = r == -EINTR;
    return r == -EINTR ? 0 : r;
}

static int exit_status_of(const Json *document) {
    const Result result = result_read(document);

    switch (result.status) {
    case STATUS_OK:
        return (int) (result.exit_code.known ? result.exit_code.value
                                             : EXIT_SIGNAL_BASE + result.signal.value);
    case STATUS_DENIED:
        return EXIT_DENIED;
    case STATUS_TIMEOUT:
        return EXIT_TIMEOUT;
    case STATUS_CANCELLED:
        return EXIT_CANCELLED;
    default:
        return EXIT_OUR_FAILURE;
    }
}

static void mention_artifacts(const Invocation *inv, const Result *result) {
    unsigned skipped = 0;

    JSON_FOREACH (artifact, result->artifacts)
        if (json_string(json_get(artifact, "skipped")) && skipped++ < SKIPPED_NAMED_MAX)
            log_notice("%s was not saved: %s", json_string(json_get(artifact, "path")),
                       json_string(json_get(artifact, "skipped")));
    if (skipped > SKIPPED_NAMED_MAX)
        log_notice("nor were %u more; --json lists them", skipped - SKIPPED_NAMED_MAX);
    if (isatty(STDERR_FILENO) && result->artifacts_total > skipped && !option_given(inv, "output-dir") &&
        !option_given(inv, "run"))
        log_notice("its files are in the run %s; fetch them with `sandboxctl get`, or pass --output-dir",
                   result->run_id);
}

static int present(const Invocation *inv, const Json *result, bool was_live, Error *err) {
    if (option_given(inv, "json")) {
        print_json(result);
        return 0;
    }

    int r = was_live ? 0 : print_bytes(result, "stdout", true);
    if (r >= 0 && !was_live)
        r = print_bytes(result, "stderr", false);
    if (r < 0)
        return fail(err, r, "print the program's output");

    const Result fields = result_read(result);
    if (option_given(inv, "truncate") && fields.stdio_truncated)
        log_notice("the middle of the output was left out; --stdio-max sets how much is kept");
    mention_artifacts(inv, &fields);
    if (exit_status_of(result) != 0)
        advice_print(result);
    return 0;
}

static int run(const Invocation *inv, Error *err) {
    autofree char *new_run = id_generate("run_");
    const RunRef ref = { inv, option_value(inv, "org", DEFAULT_ORG), option_value(inv, "run", new_run) };
    autoptr(json) Json *dispatch = compose_dispatch(OP_EXEC_ARGV, ref.org_id, ref.run_id);
    autoptr(json) Json *result = NULL;
    const char *output_dir = option_value(inv, "output-dir", NULL);
    bool is_live = !option_given(inv, "json") && !option_given(inv, "truncate"), was_dropped = false;

    /* Create the folder before the program runs, so that a mistyped name does not waste the program's
     * work. */
    autoclose int output_fd = output_dir ? dir_make_at(AT_FDCWD, output_dir, 0777) : -1;
    if (output_dir && output_fd < 0)
        return fail(err, output_fd, "create %s", output_dir);

    int r = fill_dispatch(inv, dispatch, err);
    if (r >= 0)
        r = put_inputs(&ref, json_get(dispatch, "args"), &result, err);
    if (r >= 0 && !result)
        r = compose_call(inv, dispatch,
                         &(Call){ .on_event = is_live ? print_event : NULL, .context = &was_dropped },
                         &result, err);
    /* A cancel can come too late to stop the program. If output was dropped, that is still no success. */
    if (r >= 0 && was_dropped && result_status(result) == STATUS_OK)
        r = refuse(err, -EINTR, "interrupted");
    if (r >= 0)
        r = present(inv, result, is_live, err);
    if (r >= 0 && output_dir && result_status(result) == STATUS_OK &&
        (r = outputs_fetch(&ref, dispatch, result, output_dir, err)) < 0)
        log_notice("not every file was fetched; they are in the run %s", result_read(result).run_id);

    /* Exit as if SIGPIPE had ended us, like any other program whose output is piped into head. */
    if (r == -EPIPE)
        return EXIT_SIGNAL_BASE + SIGPIPE;
    return r == -EINTR || r == -ECANCELED ? EXIT_CANCELLED : r < 0 ? r : exit_status_of(result);
}

static const Option run_options[] = {
    { "json", NULL, "Print the whole result, and not the program's output" },
    { "allow", "NAME", "A further runtime, by its name or an entry point's" },
    { "input", "FILE", "A file or a folder for /workspace/input; it replaces the run's of that name" },
    { "artifact", "PATH", "A file or folder/ of the run, to appear in /workspace/input" },
    { "checkout", "PATH", "A file or folder/ of the run, to change in /workspace/output" },
    { "output-dir", "DIR", "Download what the program leaves in /workspace/output" },
    KEEP_LINKS_OPTION,
    { "cwd", "DIR", "Where the program starts (default: /workspace/output)" },
    { "stdin", NULL, "Pass standard input to the program" },
    { "timeout", "MS", "End the program after this long" },
    { "stdio-max", "BYTES", "How much the program may print" },
    { "truncate", NULL, "Past that, keep the start and the end, and let it run" },
    { "network", "MODE", "off (the default) or proxy-only" },
    { "egress", "HOST", "With proxy-only, allow only these of the policy's hosts" },
    ORG_OPTION,
    { "run", "ID", "The run (default: a new one)" },
    { "id", "ID", "The operation's id (default: a new one)" },
    { 0 },
};

DEFINE_COMMAND(run, .name = "run", .operands = "-- NAME [ARG...]",
               .summary = "Run a program in a sandbox, and exit as it does", .options = run_options,
               .min_operands = 1, .max_operands = SIZE_MAX,
               .flags = COMMAND_DEV | COMMAND_URL | COMMAND_TAKES_ARGV, .failure_status = EXIT_OUR_FAILURE,
               .run = run)

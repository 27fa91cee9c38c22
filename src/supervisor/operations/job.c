/* Turns a dispatch into the job that capability-shell runs: stages its inputs, and opens the gate. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/fs.h"
#include "base/text.h"
#include "shared/host/quota.h"
#include "shared/store/select.h"
#include "supervisor/operations/operation.h"

typedef struct JobParts {
    const char *directory;
    Strv arguments, environment;
    int fds[JOB_FDS];
} JobParts;

static void job_done(JobParts *job) {
    strv_done(&job->arguments);
    strv_done(&job->environment);
    for (size_t i = 0; i < JOB_FDS; i++)
        close_fd(&job->fds[i]);
}

static int blame_store(Operation *op, int code) {
    return verdict_blame(&op->verdict,
                         code == -ENOENT ? REASON_ARTIFACT_NOT_FOUND : REASON_SANDBOX_SETUP_FAILED, code);
}

static int fail_setup(Operation *op, int code, const char *what) {
    return verdict_blame(&op->verdict, REASON_SANDBOX_SETUP_FAILED, fail(&op->verdict.err, code, "%s", what));
}

/* A run that does not exist is an empty one, and stays RUN_CLOSED. */
static int open_run(Operation *op, Run *run) {
    const Identity *who = &op->dispatch.identity;

    int r = collect_open_store(op, &op->verdict.err);
    if (r < 0)
        return verdict_blame(&op->verdict, REASON_HOST_NOT_READY, r);
    r = run_open(op->store_fd, who->org_id, who->run_id, RUN_READ, run, &op->verdict.err);
    return r == -ENOENT ? 0 : blame_store(op, r);
}

static int reject_too_large(Operation *op, Area area, const char *what, uint64_t bytes) {
    strv_add(&op->limits_hit, area_limit_name(area));
    return reject(&op->verdict, REASON_WORKSPACE_QUOTA_EXCEEDED,
                  "%s (%s) would not fit in the %s and %" PRIu64 " files that the workspace has for it", what,
                  format_bytes(bytes).text,
                  format_bytes(area_max_bytes(&op->box->blueprint->plan.workspace, area)).text,
                  area_max_inodes(area));
}

static int copy_in(Operation *op, const Run *run, const Entries *entries, Area area, const char *folder) {
    const char *what = area == AREA_OUTPUT ? "the checkout" : "the inputs";
    autoclose int fd = workspace_open_folder(&op->box->workspace, folder);
    QuotaUsage room;

    int r = fd < 0 ? fd : quota_read(fd, &room);
    if (r < 0)
        return fail_setup(op, r, "open the workspace");
    if (entries_bytes(entries) <= room.free_bytes && entries->count <= room.free_inodes)
        r = run_copy_out(run, entries, fd, &op->verdict.err);
    else
        r = -ENOSPC;
    if (r == -ENOSPC || r == -EDQUOT)
        return reject_too_large(op, area, what, entries_bytes(entries));
    return verdict_blame(&op->verdict, REASON_SANDBOX_SETUP_FAILED, r);
}

/* A checked-out folder that the run does not have yet starts empty. */
static int make_checkout_folders(Operation *op) {
    autoclose int output_fd = workspace_open_folder(&op->box->workspace, SLOT_OUTPUT);

    STRV_FOREACH (selection, &op->dispatch.checkout) {
        if (!endswith(selection, "/") || streq(selection, "/"))
            continue;
        autoclose int fd = output_fd < 0 ? output_fd : dir_make_at(output_fd, selection, 0755);
        if (fd == -ENOTDIR)
            return reject(&op->verdict, REASON_ARTIFACT_NOT_FOUND, "\"%.200s\" is no folder in this run",
                          selection);
        if (fd < 0)
            return fail_setup(op, fd, "create a checked-out folder");
    }
    return 0;
}

static int copy_artifacts_in(Operation *op) {
    const Dispatch *d = &op->dispatch;
    autodone(run) Run run = RUN_CLOSED;
    autodone(entries) Entries inputs = { 0 };

    if (d->inputs.count == 0 && d->checkout.count == 0) {
        store_touch_run(&op->s->settings, d->identity.org_id, d->identity.run_id);
        return 0;
    }
    if (open_run(op, &run) < 0 ||
        blame_store(op, run_select(&run, &d->inputs, MISSING_REFUSED, &inputs, &op->verdict.err)) < 0 ||
        blame_store(op, run_select(&run, &d->checkout, MISSING_FOLDER_IS_EMPTY, &op->checked_out,
                                   &op->verdict.err)) < 0 ||
        copy_in(op, &run, &inputs, AREA_SCRATCH, SLOT_INPUT) < 0 ||
        copy_in(op, &run, &op->checked_out, AREA_OUTPUT, SLOT_OUTPUT) < 0)
        return -EINVAL;
    return make_checkout_folders(op);
}

/* Only a folder that was staged can be there, and only in these two. */
static int check_cwd(Operation *op) {
    const char *cwd = op->dispatch.cwd;
    const char *in_output = path_below(cwd, INSIDE_OUTPUT), *in_input = path_below(cwd, INSIDE_INPUT);
    const char *rest = in_output ? in_output : in_input;

    if (rest ? !*rest : streq(cwd, INSIDE_LOGS) || streq(cwd, INSIDE_TMP) || streq(cwd, "/tmp"))
        return 0;

    autoclose int root_fd =
        rest ? workspace_open_folder(&op->box->workspace, in_output ? SLOT_OUTPUT : SLOT_INPUT) : -ENOENT;
    autoclose int fd = root_fd < 0 ? root_fd : open_beneath(root_fd, rest, O_PATH | O_DIRECTORY, 0);
    if (fd == -ENOENT || fd == -ENOTDIR)
        return reject(&op->verdict, REASON_PATH_NOT_ALLOWED,
                      "args.cwd: there is no folder %.200s; list it under checkout or inputs", cwd);
    return fd < 0 ? fail_setup(op, fd, "look for the working directory") : 0;
}

/* A pipe and not a memfd, which the program could execute. Our end does not block. */
static int open_channel(Operation *op, bool inwards, int *ret_ours, int *ret_theirs) {
    autodone(pipe) Pipe p = PIPE_CLOSED;

    int r = pipe_open(&p);
    if (r >= 0)
        r = fd_set_nonblocking(inwards ? p.write : p.read);
    if (r < 0)
        return fail_setup(op, r, "create a pipe");
    *ret_ours = move_fd(inwards ? &p.write : &p.read);
    *ret_theirs = move_fd(inwards ? &p.read : &p.write);
    return 0;
}

static int feed(Operation *op, JobParts *job, const char *data, size_t length) {
    op->input = data;
    op->input_length = length;
    return data ? open_channel(op, true, &op->stdin_fd, &job->fds[JOB_STDIN]) : 0;
}

/* The client's pipe goes straight to the handler, so its bytes never pass through us. */
static int hand_over_content(Operation *op, int access, int *ret_fd) {
    struct stat st;
    int flags = fcntl(op->content_fd, F_GETFL);

    if (flags < 0 || fstat(op->content_fd, &st) < 0 ||
        fcntl(op->content_fd, F_SETFL, flags & ~O_NONBLOCK) < 0)
        return fail_setup(op, -errno, "take the content's pipe");
    if (!S_ISFIFO(st.st_mode) || (flags & O_ACCMODE) != access)
        return reject(&op->verdict, REASON_INVALID_REQUEST,
                      "the content control must pass the %s end of a pipe",
                      access == O_RDONLY ? "reading" : "writing");
    *ret_fd = move_fd(&op->content_fd);
    return 0;
}

static int compose_exec(Operation *op, JobParts *job) {
    const Dispatch *d = &op->dispatch;

    if (copy_artifacts_in(op) < 0 || check_cwd(op) < 0)
        return -EINVAL;
    job->directory = d->cwd;
    JSON_FOREACH (argument, d->argv)
        strv_add(&job->arguments, argument->text);
    return feed(op, job, d->data, d->data_length);
}

static int compose_browser(Operation *op, JobParts *job) {
    const Dispatch *d = &op->dispatch;
    autoptr(json) Json *input = json_new_object();

    json_set(input, "steps", json_copy(d->steps));
    json_set(input, "viewport", json_copy(d->viewport));
    json_set_u64(input, "timeoutMs", op->timeout_ms);
    json_format(input, JSON_COMPACT, &op->browser_input);

    strv_add(&job->arguments, d->shape.allowed_executables->items[0]->text);
    return copy_artifacts_in(op) < 0 ? -EINVAL
                                     : feed(op, job, op->browser_input.data, op->browser_input.length);
}

static int compose_write(Operation *op, JobParts *job) {
    const Dispatch *d = &op->dispatch;
    uint64_t bytes = op->content_fd >= 0 ? op->content_bytes : d->data_length;

    if (bytes != NOT_GIVEN && bytes > op->box->blueprint->plan.workspace.output_bytes)
        return reject_too_large(op, AREA_OUTPUT, "the content", bytes);
    strv_add_all(&job->arguments, d->path, d->executable ? "0755" : "0644");
    return op->content_fd >= 0 ? hand_over_content(op, O_RDONLY, &job->fds[JOB_STDIN])
                               : feed(op, job, d->data, d->data_length);
}

/* The handler gets the one file, open for reading. A later write replaces the file and does not change it. */
static int compose_read(Operation *op, JobParts *job) {
    const Dispatch *d = &op->dispatch;
    autodone(run) Run run = RUN_CLOSED;
    bool is_piped = op->content_fd >= 0;

    if (open_run(op, &run) < 0)
        return -EINVAL;
    job->fds[JOB_STDIN] = run_open_file(&run, d->path, &op->read_total_bytes, &op->verdict.err);
    if (job->fds[JOB_STDIN] < 0)
        return blame_store(op, job->fds[JOB_STDIN]);

    uint64_t offset = min_u64(d->offset, op->read_total_bytes);
    op->read_bytes =
        min_u64(op->read_total_bytes - offset, min_u64(d->length, is_piped ? UINT64_MAX : READ_MAX_BYTES));
    strv_addf(&job->arguments, "%" PRIu64, offset);
    strv_addf(&job->arguments, "%" PRIu64, op->read_bytes);
    if (!is_piped)
        return 0;
    if (hand_over_content(op, O_WRONLY, &job->fds[JOB_REPORT]) < 0)
        return -EINVAL;

    autoptr(json) Json *event = event_new("content");
    json_set_u64(event, "bytes", op->read_bytes);
    json_set_u64(event, "totalBytes", op->read_total_bytes);
    connection_send(&op->s->connection, event);
    return 0;
}

static int write_text(const Operation *op, const JobParts *job) {
    const Strv *const lists[] = { &job->arguments, &job->environment };
    autodone(buf) Buf text = { 0 };

    buf_printf(&text, "%s", operation_names[op->dispatch.shape.kind]);
    buf_append(&text, "", 1);
    buf_append(&text, job->directory, strlen(job->directory) + 1);
    buf_printf(&text, "%zu", job->arguments.count);
    buf_append(&text, "", 1);
    for (size_t i = 0; i < ELEMENTS(lists); i++)
        STRV_FOREACH (s, lists[i])
            buf_append(&text, s, strlen(s) + 1);
    return fd_from_data("job", text.data, text.length);
}

int job_start(Operation *op) {
    static int (*const composers[OP_COUNT])(Operation *, JobParts *) = { compose_read, compose_write,
                                                                         compose_exec, compose_browser };
    autodone(job) JobParts job = { .directory = INSIDE_OUTPUT, .fds = { -1, -1, -1 } };
    Sandbox *box = op->box;

    strv_extend(&job.environment, (const char *const *) box->blueprint->plan.environment.items);
    if (composers[op->dispatch.shape.kind](op, &job) < 0 ||
        (job.fds[JOB_REPORT] < 0 && open_channel(op, false, &op->report_fd, &job.fds[JOB_REPORT]) < 0) ||
        networking_start(box->networking, op->egress_rules, &job.environment, &op->verdict) < 0)
        return -EINVAL;
    job.fds[JOB_TEXT] = write_text(op, &job);
    if (job.fds[JOB_TEXT] < 0)
        return fail_setup(op, job.fds[JOB_TEXT], "write the job");
    supervisor_milestone(op->s, "stage");

    if (supervisor_catch_up(op->s, &op->verdict) < 0)
        return -ECANCELED;

    Message go = { .type = MESSAGE_GO,
                   .tasks_max = limiter_tasks_max(box->limiter),
                   .open_files_max = box->blueprint->plan.open_files_max };
    uint64_t now = now_usec();
    ssize_t n = send_with_fds(box->lifeline_fd, &go, sizeof go, job.fds,
                              job.fds[JOB_STDIN] < 0 ? JOB_STDIN : JOB_FDS);
    if (n < 0)
        return fail_setup(op, (int) n, "open the gate");
    op->started_usec = now;
    return 0;
}

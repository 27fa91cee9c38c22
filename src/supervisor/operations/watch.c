/* Serves a running sandbox: feeds its input, drains its output, and looks out for the limits that no kernel
 * mechanism ends it at. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "supervisor/operations/operation.h"

#define QUOTA_POLL_USEC (50 * USEC_PER_MSEC)
#define FIRST_SAMPLE_USEC (10 * USEC_PER_MSEC)
/* While this much waits for the client, the program's output waits in its pipe. */
#define BACKLOG_MAX_BYTES (64 * KIB)
#define REPORT_MAX_BYTES (READ_MAX_BYTES + MIB)

enum {
    SOURCE_STDOUT = STREAM_OUT,
    SOURCE_STDERR = STREAM_ERR,
    SOURCE_REPORT,
    SOURCE_STDIN,
    SOURCE_LIFELINE,
    SOURCE_CLIENT,
    SOURCE_COUNT,
};

typedef struct Watch {
    Operation *op;
    sd_event_source *sources[SOURCE_COUNT];
    uint64_t look_usec; /* when to look at the limits next */
    bool is_over;
} Watch;

static void hit_limit(Operation *op, const char *limit) {
    strv_add_unique(&op->limits_hit, limit);
}

static void announce(Operation *op, Stream stream, bool is_last) {
    autoptr(json) Json *event = op->s->send_output ? capture_next_event(&op->capture, stream, is_last) : NULL;
    if (event)
        connection_send(&op->s->connection, event);
}

/* Each of these returns 1 if it read something, 0 at the end, or -EAGAIN. */

static int check_read(Operation *op, ssize_t n) {
    if (n < 0 && n != -EAGAIN)
        operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "read from the sandbox: %s", strerror((int) -n));
    return n == -EAGAIN ? -EAGAIN : n > 0;
}

static int read_stream(Operation *op, Stream stream) {
    char chunk[64 * KIB];

    ssize_t n = TEMP_FAILURE_RETRY(
        read(stream == STREAM_OUT ? op->box->stdout_fd : op->box->stderr_fd, chunk, sizeof chunk));
    if (n <= 0)
        return check_read(op, n < 0 ? -errno : 0);
    capture_add(&op->capture, stream, chunk, (size_t) n);
    announce(op, stream, false);

    if (capture_overflowed(&op->capture)) {
        hit_limit(op, "stdioMaxBytes");
        if (!op->capture.keeps_end)
            operation_fail(op, REASON_OUTPUT_CAP_EXCEEDED,
                           "the program printed more than %s; raise stdioMaxBytes, write to a file, or set "
                           "onOutputCap to \"truncate\"",
                           format_bytes(op->capture.cap).text);
    }
    return 1;
}

static int read_report(Operation *op) {
    ssize_t n = buf_read(&op->report, op->report_fd);
    if (n != -ENOBUFS)
        return check_read(op, n);
    operation_fail(op, REASON_OUTPUT_CAP_EXCEEDED, "the payload is larger than %s",
                   format_bytes(READ_MAX_BYTES).text);
    return 0;
}

static void end_source(Watch *w, size_t index) {
    w->sources[index] = sd_event_source_disable_unref(w->sources[index]);
}

static void write_input(Watch *w) {
    Operation *op = w->op;

    ssize_t n = write(op->stdin_fd, op->input, op->input_length);
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (n < 0 && errno != EPIPE) /* A program need not read its input. */
        operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "write to the sandbox: %s", strerror(errno));
    if (n < 0 || (size_t) n == op->input_length) {
        end_source(w, SOURCE_STDIN);
        close_fd(&op->stdin_fd);
        return;
    }
    op->input += n;
    op->input_length -= (size_t) n;
}

static int on_event(sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context) {
    Watch *w = context;
    size_t index = 0;

    while (w->sources[index] != source)
        index++;
    /* A program that meets a limit tends to complain and die, sooner than the next look would come. */
    if (index == SOURCE_STDERR && w->op->capture.streams[STREAM_ERR].total == 0)
        w->look_usec = 0;

    if (index == SOURCE_STDIN)
        write_input(w);
    else if (index == SOURCE_CLIENT)
        connection_flush(&w->op->s->connection);
    else if (index == SOURCE_LIFELINE)
        w->is_over = sandbox_receive(w->op->box) == 0 || w->op->box->has_exited;
    else if ((index == SOURCE_REPORT ? read_report(w->op) : read_stream(w->op, (Stream) index)) == 0)
        end_source(w, index);
    return 0;
}

static int add_sources(Watch *w) {
    const Operation *op = w->op;
    const int fds[SOURCE_COUNT] = {
        op->box->stdout_fd, op->box->stderr_fd,   op->report_fd,
        op->stdin_fd,       op->box->lifeline_fd, op->s->connection.fd,
    };

    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        uint32_t events = i == SOURCE_STDIN || i == SOURCE_CLIENT ? EPOLLOUT : EPOLLIN;
        int r = fds[i] < 0 ? 0 : sd_event_add_io(op->s->event, &w->sources[i], fds[i], events, on_event, w);
        if (r < 0)
            return r;
    }
    return 0;
}

static int apply_back_pressure(const Watch *w) {
    size_t backlog = connection_backlog(&w->op->s->connection);
    int r = sd_event_source_set_enabled(w->sources[SOURCE_CLIENT], backlog > 0 ? SD_EVENT_ON : SD_EVENT_OFF);

    for (Stream stream = 0; stream < STREAM_COUNT && r >= 0; stream++)
        if (w->sources[stream])
            r = sd_event_source_set_enabled(w->sources[stream],
                                            backlog < BACKLOG_MAX_BYTES ? SD_EVENT_ON : SD_EVENT_OFF);
    return r;
}

void watch_note_full(Operation *op, Area area) {
    static const char *const places[AREA_COUNT] = { INSIDE_OUTPUT, INSIDE_LOGS,
                                                    "the space for input, tmp and home" };

    if (area == AREA_COUNT)
        return;
    hit_limit(op, area_limit_name(area));
    operation_fail(op, REASON_WORKSPACE_QUOTA_EXCEEDED,
                   "%s is full, at its cap of %s or %" PRIu64 " files; write less there", places[area],
                   format_bytes(area_max_bytes(&op->box->blueprint->plan.workspace, area)).text,
                   area_max_inodes(area));
}

static void note_out_of_memory(Operation *op) {
    hit_limit(op, "memoryMaxBytes");
    operation_fail(
        op, REASON_MEMORY_LIMIT_EXCEEDED,
        "the sandbox needed more than its %s of memory; use less, or raise memoryMaxBytes in the policy",
        format_bytes(op->box->blueprint->plan.limits.memory_max_bytes).text);
}

/* An artifact's handler says for itself when a write fails, so its file may fill the area to the last block.
 */
static bool may_fill_unseen(const Operation *op) {
    return starts_programs(op->dispatch.shape.kind);
}

/* Returns when to look again. */
static uint64_t look_at_limits(Operation *op) {
    uint64_t pause_usec = limiter_sample(op->box->limiter, op->box->proc_fd);
    if (pause_usec == 0)
        note_out_of_memory(op);
    if (may_fill_unseen(op))
        watch_note_full(op, workspace_full_area(&op->box->workspace, false));
    return now_usec() + min_u64(pause_usec, QUOTA_POLL_USEC);
}

void watch_run(Operation *op) {
    uint64_t deadline_usec = op->started_usec + op->timeout_ms * USEC_PER_MSEC;
    Watch w = { .op = op, .look_usec = op->started_usec + FIRST_SAMPLE_USEC };
    Verdict interrupted;

    op->report.limit = REPORT_MAX_BYTES;
    int r = add_sources(&w);
    while (r >= 0 && !w.is_over && op->verdict.reason == REASON_NONE && (r = apply_back_pressure(&w)) >= 0) {
        if (now_usec() >= deadline_usec) {
            hit_limit(op, "timeoutMs");
            operation_fail(op, REASON_TIMEOUT,
                           "the operation was still running after %" PRIu64
                           " ms; raise timeoutMs if it needs longer",
                           op->timeout_ms);
        } else if (now_usec() >= w.look_usec)
            w.look_usec = look_at_limits(op);
        else if (supervisor_turn(op->s, min_u64(deadline_usec, w.look_usec), &interrupted) < 0)
            operation_fail(op, interrupted.reason, "%s", interrupted.err.message);
    }
    if (r < 0)
        operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "watch the sandbox: %s", strerror(-r));
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        end_source(&w, i);
}

static char *last_line(const Buf *text) {
    size_t end = text->length;
    while (end > 0 && text->data[end - 1] == '\n')
        end--;
    const char *start = memrchr(buf_string(text), '\n', end);
    start = start ? start + 1 : buf_string(text);
    return xmemdup0(start, (size_t) (buf_string(text) + end - start));
}

/* What a handler reports can make the status worse, never better. */
static void judge_handler(Operation *op, int status) {
    OperationKind kind = op->dispatch.shape.kind;
    autofree char *said =
        last_line(kind == OP_EXEC_ARGV ? &op->report : &op->capture.streams[STREAM_ERR].start);
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;

    if (kind == OP_EXEC_ARGV ? streq(op->report.data, REPORT_STARTING) : code == HANDLER_OK)
        return;
    if (kind == OP_BROWSER_ACTION && code == HANDLER_STEP_FAILED)
        operation_fail(op, REASON_BROWSER_STEP_FAILED, "%s", said);
    else if (kind != OP_EXEC_ARGV && code == HANDLER_NO_SPACE)
        watch_note_full(op, AREA_OUTPUT);
    else if (kind == OP_ARTIFACT_READ && WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE)
        operation_fail(op, REASON_CLIENT_DISCONNECTED, "the client closed the content's pipe");
    else
        operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "the handler failed: %s",
                       *said ? said : "it gave no reason");
}

/* End-of-file on a pipe looks the same whether the sender finished or died. */
static void check_upload(Operation *op) {
    autoclose int fd = workspace_open_folder(&op->box->workspace, SLOT_OUTPUT);
    struct stat st;

    if (fd < 0 || fstatat(fd, op->dispatch.path, &st, AT_SYMLINK_NOFOLLOW) < 0)
        operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "the handler left no file");
    else if ((uint64_t) st.st_size != op->content_bytes)
        operation_fail(op,
                       (uint64_t) st.st_size < op->content_bytes ? REASON_CLIENT_DISCONNECTED
                                                                 : REASON_INVALID_REQUEST,
                       "the content had %jd bytes where %" PRIu64 " were announced, so nothing was saved",
                       (intmax_t) st.st_size, op->content_bytes);
}

static void judge_usage(Operation *op, const Usage *usage) {
    if (usage->hit_pids)
        hit_limit(op, "pidsMax");
    if (usage->was_throttled && op->verdict.reason == REASON_TIMEOUT)
        hit_limit(op, "cpuMax");
    if (usage->hit_memory)
        note_out_of_memory(op);
}

void watch_conclude(Operation *op) {
    const Sandbox *box = op->box;
    int status = box->last_report.wait_status;

    if (op->started_usec == 0 || !box->cleanup.process_tree_reaped)
        return;
    if (box->has_usage)
        judge_usage(op, &box->usage);

    for (Stream stream = 0; stream < STREAM_COUNT; stream++) {
        while (read_stream(op, stream) > 0)
            continue;
        announce(op, stream, true);
    }
    while (op->report_fd >= 0 && read_report(op) > 0)
        continue;

    if (may_fill_unseen(op))
        watch_note_full(op, workspace_full_area(&box->workspace, box->has_exited && status != 0));
    if (!box->has_exited)
        operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "the sandbox ended before its program did: %s",
                       box->complaint.message[0] ? box->complaint.message : "something outside it killed it");
    if (op->verdict.reason == REASON_NONE)
        judge_handler(op, status);
    if (op->verdict.reason == REASON_NONE && op->dispatch.shape.kind == OP_ARTIFACT_WRITE &&
        op->content_bytes != NOT_GIVEN)
        check_upload(op);
}

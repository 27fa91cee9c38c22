#include "supervisor/operations/overruns.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

#define QUOTA_POLL_USEC (50 * USEC_PER_MSEC)

static void hit_limit(Operation *op, const char *key) {
    strv_add_unique(&op->limits_hit, key);
}

void overrun_of_time(Operation *op, const char *activity) {
    hit_limit(op, LIMIT_KEY(timeout_ms));
    operation_fail(op, REASON_TIMEOUT,
                   "the %s was still %s after %" PRIu64 " ms; raise timeoutMs if it needs longer",
                   op->is_step ? "step" : "operation", activity, op->timeout_ms);
}

void overrun_of_output(Operation *op) {
    hit_limit(op, LIMIT_KEY(stdio_max_bytes));
    if (!op->capture.keeps_end)
        operation_fail(op, REASON_OUTPUT_CAP_EXCEEDED,
                       "the program printed more than %s; raise stdioMaxBytes, write to a file, or set "
                       "onOutputCap to \"truncate\"",
                       format_bytes(op->capture.cap).text);
}

static void overrun_of_memory(Operation *op) {
    hit_limit(op, LIMIT_KEY(memory_max_bytes));
    operation_fail(
        op, REASON_MEMORY_LIMIT_EXCEEDED,
        "the sandbox needed more than its %s of memory; use less, or raise memoryMaxBytes in the policy",
        format_bytes(op->box->blueprint->plan.limits.memory_max_bytes).text);
}

/* Scratch has no limit of its own in a result. It gets what the other areas leave of the whole workspace. */
static const char *limit_of_area(Area area) {
    if (area == AREA_OUTPUT)
        return LIMIT_KEY(output_max_bytes);
    return area == AREA_LOGS ? LIMIT_KEY(logs_max_bytes) : LIMIT_KEY(workspace_max_bytes);
}

static SizeText size_of_area(const Operation *op, Area area) {
    return format_bytes(area_max_bytes(&op->box->blueprint->plan.workspace, area));
}

/* The figures are all zero if they cannot be read. */
static QuotaUsage room_in(const Operation *op, Area area) {
    QuotaUsage room = { 0 };
    (void) quota_read(op->box->workspace.area_fds[area], &room);
    return room;
}

void overrun_of_area(Operation *op, Area area) {
    static const char *const places[] = { [AREA_OUTPUT] = INSIDE_OUTPUT,
                                          [AREA_LOGS] = INSIDE_LOGS,
                                          [AREA_SCRATCH] = "the space for input, tmp and home" };
    _Static_assert(ELEMENTS(places) == AREA_COUNT, "a new area needs a place here, and a limit above");

    if (workspace_disk_is_full(&op->box->workspace)) {
        operation_fail(op, REASON_HOST_NOT_READY, "the workspaces' disk became full during the operation");
        return;
    }
    hit_limit(op, limit_of_area(area));
    QuotaUsage room = room_in(op, area);
    if (room.max_inodes > 0 && room.free_inodes == 0)
        operation_fail(op, REASON_WORKSPACE_QUOTA_EXCEEDED,
                       "%s is full, at its cap of %" PRIu64 " files and folders; make fewer there",
                       places[area], room.max_inodes);
    else
        operation_fail(op, REASON_WORKSPACE_QUOTA_EXCEEDED, "%s is full, at its cap of %s; write less there",
                       places[area], size_of_area(op, area).text);
}

int overrun_foreseen(Operation *op, Area area, const char *what, Tally needed) {
    QuotaUsage room = room_in(op, area);

    hit_limit(op, limit_of_area(area));
    /* The area's own folders have taken a few of its inodes. */
    if (needed.entries + op->box->blueprint->plan.folders.count >= room.max_inodes && room.max_inodes > 0)
        return reject(&op->verdict, REASON_WORKSPACE_QUOTA_EXCEEDED,
                      "%s (%" PRIu64 " files and folders) would not fit under the workspace's cap of %" PRIu64
                      " files",
                      what, needed.entries, room.max_inodes);
    return reject(&op->verdict, REASON_WORKSPACE_QUOTA_EXCEEDED,
                  "%s (%s, and more in whole blocks) would not fit in the %s that the workspace has for it",
                  what, format_bytes(needed.bytes).text, size_of_area(op, area).text);
}

/* A caller's program may ignore a write that fails, so we look at the room that is left. Our own handlers
 * report such a write themselves, which lets their files fill an area to the last block. */
static void look_for_full_area(Operation *op, bool program_failed) {
    if (!kinds[op->dispatch.shape.kind].starts_programs)
        return;

    Area area = workspace_full_area(&op->box->workspace, program_failed);
    if (area != AREA_COUNT)
        overrun_of_area(op, area);
}

uint64_t overruns_look(Operation *op) {
    uint64_t pause_usec = limiter_sample(op->box->limiter, op->box->proc_fd);

    if (pause_usec == 0)
        overrun_of_memory(op);
    look_for_full_area(op, false);
    return now_usec() + min_u64(pause_usec, QUOTA_POLL_USEC);
}

void overruns_check_usage(Operation *op, const Consumption *used) {
    if (used->hit_pids)
        hit_limit(op, LIMIT_KEY(pids_max));
    if (used->was_throttled && op->verdict.reason == REASON_TIMEOUT)
        hit_limit(op, LIMIT_KEY(cpu_max));
    if (used->hit_memory)
        overrun_of_memory(op);
}

void overruns_check_workspace(Operation *op) {
    look_for_full_area(op, op->box->has_exited && op->box->last_report.wait_status != 0);
}

void overruns_check_after_step(Operation *op, bool program_failed) {
    Workspace *w = &op->box->workspace;
    Area full =
        kinds[op->dispatch.shape.kind].starts_programs ? workspace_full_area(w, program_failed) : AREA_COUNT;

    if (full != AREA_COUNT && workspace_has_less_room(w, full))
        overrun_of_area(op, full);
    else if (full != AREA_COUNT)
        hit_limit(op, limit_of_area(full));
    for (Area area = 0; area < AREA_COUNT; area++)
        workspace_note_filled(w, area);
}

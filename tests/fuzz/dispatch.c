/* What a client sends to the supervisor socket or to a session's: framing, JSON, controls, dispatches and
 * steps. */
/* Links: protocol */

#include <assert.h>

#include "base/text.h"
#include "fuzz.h"
#include "shared/protocol/control.h"
#include "shared/protocol/frame.h"
#include "shared/protocol/names.h"
#include "shared/protocol/session-request.h"

/* How the bytes were cut into reads must not change where an object ends. */
static bool find_frame(const char *data, size_t length, Frame *frame) {
    Frame piecewise = { 0 };
    bool whole = frame_scan(frame, data, length), found = false;

    for (size_t have = 0; have < length && !found;) {
        have = min_u64(have + 1 + (unsigned char) data[have] % 7, length);
        found = frame_scan(&piecewise, data, have);
    }
    assert(found == whole && frame->end <= length);
    assert(!whole || data[frame->start] != '{' || piecewise.end == frame->end);
    return whole;
}

static void check_round_trip(const Json *document) {
    autofree char *text = json_to_string(document, JSON_COMPACT);
    autoptr(json) Json *again = NULL;

    assert(utf8_is_valid(text, strlen(text)));
    assert(json_parse(text, strlen(text), JSON_LIMITS_DEFAULT, &again, NULL) >= 0);
    assert(json_equal(document, again));
}

static void check_stays_inside(const char *path) {
    assert(!startswith(path, "../") && !strstr(path, "/../") && !endswith(path, "/..") && !streq(path, ".."));
}

static void check_accepted(const Dispatch *d) {
    assert(kind_has_place(d->shape.kind, d->shape.is_step));
    assert(streq(d->identity.op, kinds[d->shape.kind].name));
    if (d->shape.kind == OP_TREE_WRITE || d->shape.kind == OP_TREE_READ) {
        autofree char *folder = artifact_path_tidy(d->args.path);
        assert(endswith(d->args.path, "/") && (streq(folder, "/") || !artifact_path_fault(folder)));
    } else if (d->shape.kind == OP_ARTIFACT_DELETE) {
        autofree char *deleted = artifact_path_tidy(d->args.path);
        assert(!artifact_path_fault(deleted));
    } else
        assert(!d->args.path || !artifact_path_fault(d->args.path));
    assert(!d->args.path || !kinds[d->shape.kind].has_output || !artifact_path_is_reserved(d->args.path));
    assert(d->args.mode == NOT_GIVEN || d->args.mode <= MODE_KEPT_BITS);
    STRV_FOREACH (path, &d->args.inputs)
        check_stays_inside(path);
    STRV_FOREACH (path, &d->args.checkout) {
        check_stays_inside(path);
        assert(!artifact_path_is_reserved(path));
    }
    if (d->shape.kind == OP_EXEC_ARGV) {
        assert(entry_point_name(d->args.argv->items[0]->text));
        assert(startswith(d->args.cwd, "/workspace/") || startswith(d->args.cwd, "/tmp"));
        check_stays_inside(d->args.cwd);
    }
}

static void check_dispatch(const Dispatch *d) {
    check_accepted(d);
    assert(id_is_valid(d->identity.id) && id_is_valid(d->identity.org_id) && id_is_valid(d->identity.run_id));
    assert(!d->args.background && d->args.tty.rows == 0);
}

static bool is_explained(const Verdict *verdict) {
    return reason_status(verdict->reason) == STATUS_DENIED && verdict->err.message[0];
}

static void read_object(const char *data, size_t length, bool *piped_content) {
    autoptr(json) Json *document = NULL;
    autodone(dispatch) Dispatch dispatch = { 0 };
    Verdict verdict = { 0 };
    Control control;
    Hash hash;

    int r = request_parse(data, length, &document, &hash, &verdict);
    if (r >= 0)
        check_round_trip(document);
    if (r >= 0 && is_control(document)) {
        r = control_read(document, &control, &verdict);
        *piped_content = *piped_content || (r >= 0 && control.kind == CONTROL_CONTENT);
    } else if (r >= 0) {
        r = dispatch_read(move_ptr(&document), &hash, *piped_content, &dispatch, &verdict);
        if (r >= 0)
            check_dispatch(&dispatch);
    }
    assert(r >= 0 || is_explained(&verdict));
}

static void check_step(const Dispatch *d) {
    check_accepted(d);
    assert(!d->identity.id || id_is_valid(d->identity.id));
    assert(!d->args.egress && d->args.inputs.count == 0 && d->args.checkout.count == 0);
    assert((d->args.tty.rows == 0) == (d->args.tty.columns == 0));
    assert(d->args.tty.rows <= TERMINAL_SIDE_MAX && d->args.tty.columns <= TERMINAL_SIDE_MAX);
}

static void check_session_control(const SessionControl *c) {
    bool names_step = c->kind >= SESSION_READ_STEP && c->kind <= SESSION_RESIZE;

    assert(names_step == id_is_valid(c->step_id) && c->wait_ms <= STEP_WAIT_MAX_MS);
    assert((c->kind == SESSION_SIGNAL) == (c->signal > 0) && !(c->data && c->data_base64));
    assert((c->kind == SESSION_RESIZE) == (c->size.rows > 0 && c->size.columns > 0));
    assert((c->kind == SESSION_ADDRESS) ==
           (id_is_valid(c->address.org_id) && id_is_valid(c->address.run_id) &&
            id_is_valid(c->address.session_id)));
}

static void read_session_object(const char *data, size_t length, bool piped_content) {
    autoptr(json) Json *document = NULL, *allowed = json_new_array();
    autodone(dispatch) Dispatch step = { 0 };
    const Shape opened = { OP_SESSION, NETWORK_PROXY_ONLY, allowed };
    Verdict verdict = { 0 };
    SessionControl control;
    Hash hash;

    json_append(allowed, json_new_string(ENTRY_POINT_DIR "/true"));
    int r = request_parse(data, length, &document, &hash, &verdict);
    if (r >= 0 && is_control(document)) {
        r = session_control_read(document, &control, &verdict);
        if (r >= 0)
            check_session_control(&control);
    } else if (r >= 0) {
        r = step_read(move_ptr(&document), &hash, &opened, piped_content, &step, &verdict);
        if (r >= 0)
            check_step(&step);
    }
    assert(r >= 0 || is_explained(&verdict));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool piped_content = false;

    for (const char *text = (const char *) data; size > 0;) {
        Frame frame = { 0 };
        size_t length = find_frame(text, size, &frame) ? frame.end : size;

        read_object(text, length, &piped_content);
        read_session_object(text, length, piped_content);
        text += length;
        size -= length;
    }
    return 0;
}

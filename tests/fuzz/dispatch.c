/* What a client sends to the supervisor socket: framing, JSON, control objects and dispatches. */
/* Links: protocol */

#include <assert.h>

#include "base/text.h"
#include "fuzz.h"
#include "shared/protocol/control.h"
#include "shared/protocol/frame.h"
#include "shared/protocol/names.h"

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
    assert(id_is_valid(d->identity.id) && id_is_valid(d->identity.org_id) && id_is_valid(d->identity.run_id));
    assert(streq(d->identity.op, kinds[d->shape.kind].name));
    if (d->shape.kind == OP_TREE_WRITE || d->shape.kind == OP_TREE_READ) {
        autofree char *folder = artifact_path_tidy(d->args.path);
        assert(endswith(d->args.path, "/") && (streq(folder, "/") || !artifact_path_fault(folder)));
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
            check_accepted(&dispatch);
    }
    assert(r >= 0 || (reason_status(verdict.reason) == STATUS_DENIED && verdict.err.message[0]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool piped_content = false;

    for (const char *text = (const char *) data; size > 0;) {
        Frame frame = { 0 };
        size_t length = find_frame(text, size, &frame) ? frame.end : size;

        read_object(text, length, &piped_content);
        text += length;
        size -= length;
    }
    return 0;
}

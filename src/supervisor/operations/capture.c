#include "supervisor/operations/capture.h"

#include "base/alloc.h"
#include "base/text.h"

static const char *const stream_names[STREAM_COUNT] = { "stdout", "stderr" };

static uint64_t total_of(const Capture *c) {
    return c->streams[STREAM_OUT].total + c->streams[STREAM_ERR].total;
}

bool capture_overflowed(const Capture *c) {
    return total_of(c) > c->cap;
}

void capture_add(Capture *c, Stream stream, const char *data, size_t length) {
    Captured *s = &c->streams[stream];

    /* We learn only at the end how much of the cap each stream gets, so until then each keeps enough to fill
     * all of it. */
    size_t first = min_u64(length, c->cap - min_u64(c->cap, c->keeps_end ? s->total : total_of(c)));
    buf_append(&s->start, data, first);
    s->total += length;
    if (!c->keeps_end || first == length)
        return;

    buf_append(&s->end, data + first, length - first);
    if (s->end.length > 2 * c->cap)
        buf_drop_front(&s->end, s->end.length - c->cap);
}

/* A JSON string cannot hold bytes that are not UTF-8, so those are sent in base64 as well. */
static char *base64_unless_text(const char *data, size_t length) {
    return utf8_is_valid(data, length) ? NULL : base64_encode(data, length);
}

Json *capture_next_event(Capture *c, Stream stream, bool is_last) {
    Captured *s = &c->streams[stream];
    const char *data = buf_string(&s->start) + s->announced;
    uint64_t room = c->cap - c->streams[STREAM_OUT].announced - c->streams[STREAM_ERR].announced;
    size_t length = min_u64(s->start.length - s->announced, room);

    if (!is_last || s->announced + length < s->total)
        length -= utf8_incomplete_tail(data, length);
    if (length == 0)
        return NULL;
    s->announced += length;
    return output_event_new(stream, data, length);
}

void output_describe(Stream stream, const char *data, size_t length, Json *object) {
    autofree char *exact = base64_unless_text(data, length),
                  *exact_key = xasprintf("%sBase64", stream_names[stream]);

    json_set(object, stream_names[stream], json_new_bytes(data, length));
    json_set_string(object, exact_key, exact);
}

Json *output_event_new(Stream stream, const char *data, size_t length) {
    Json *event = json_new_object();
    json_set_string(event, "event", stream_names[stream]);
    json_set(event, "data", json_new_bytes(data, length));
    autofree char *exact = base64_unless_text(data, length);
    if (exact)
        json_set_string(event, "dataBase64", exact);
    return event;
}

/* Each stream may keep half of the cap, and also whatever the other leaves of its half. */
static uint64_t share_of(const Capture *c, Stream stream) {
    uint64_t half = stream == STREAM_OUT ? c->cap - c->cap / 2 : c->cap / 2;
    return c->cap - min_u64(c->streams[!stream].total, c->cap - half);
}

static void append_last(const Captured *s, size_t length, Buf *out) {
    autodone(buf) Buf last = { 0 };
    size_t from_end = min_u64(length, s->end.length), from_start = length - from_end;

    buf_append(&last, buf_string(&s->start) + s->start.length - from_start, from_start);
    buf_append(&last, buf_string(&s->end) + s->end.length - from_end, from_end);

    /* A character whose first bytes were dropped is left out. */
    size_t cut = 0;
    while (cut < 3 && cut < last.length && ((unsigned char) last.data[cut] & 0xc0) == 0x80)
        cut++;
    buf_append(out, buf_string(&last) + cut, last.length - cut);
}

static void select_bytes(const Capture *c, Stream stream, Buf *out) {
    const Captured *s = &c->streams[stream];
    uint64_t kept = c->keeps_end ? min_u64(share_of(c, stream), s->total) : s->start.length;
    size_t first = c->keeps_end && kept < s->total ? kept / 2 : kept;

    buf_append(out, s->start.data,
               first - (first < s->total ? utf8_incomplete_tail(buf_string(&s->start), first) : 0));
    if (first < kept)
        append_last(s, kept - first, out);
}

static void report_stream(const Capture *c, Stream stream, Keep *keep, Printed *ret_text, Prose *ret_base64) {
    autodone(buf) Buf bytes = { 0 };

    select_bytes(c, stream, &bytes);
    const Json *text = keep_json(keep, json_new_bytes(buf_string(&bytes), bytes.length));
    autofree char *exact = base64_unless_text(buf_string(&bytes), bytes.length);
    *ret_text = (Printed){ text->text, text->length };
    *ret_base64 = keep_text(keep, exact);
}

void capture_report(const Capture *c, Keep *keep, Result *result) {
    report_stream(c, STREAM_OUT, keep, &result->stdout_text, &result->stdout_base64);
    report_stream(c, STREAM_ERR, keep, &result->stderr_text, &result->stderr_base64);
    result->stdout_bytes = c->streams[STREAM_OUT].total;
    result->stderr_bytes = c->streams[STREAM_ERR].total;
    result->stdio_truncated = capture_overflowed(c);
}

void capture_done(Capture *c) {
    for (Stream stream = 0; stream < STREAM_COUNT; stream++) {
        buf_done(&c->streams[stream].start);
        buf_done(&c->streams[stream].end);
    }
}

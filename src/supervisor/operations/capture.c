#include "supervisor/operations/capture.h"

#include "base/alloc.h"
#include "base/text.h"

const char *const stream_names[STREAM_COUNT] = { "stdout", "stderr" };

static uint64_t total_of(const Capture *c) {
    return c->streams[STREAM_OUT].total + c->streams[STREAM_ERR].total;
}

bool capture_overflowed(const Capture *c) {
    return total_of(c) > c->cap;
}

void capture_add(Capture *c, Stream stream, const char *data, size_t length) {
    Captured *s = &c->streams[stream];

    /* Which stream will need how much of the cap is known only at the end, so each keeps enough for all of
     * it. */
    size_t first = min_u64(length, c->cap - min_u64(c->cap, c->keeps_end ? s->total : total_of(c)));
    buf_append(&s->start, data, first);
    s->total += length;
    if (!c->keeps_end || first == length)
        return;

    buf_append(&s->end, data + first, length - first);
    if (s->end.length > 2 * c->cap)
        buf_drop_front(&s->end, s->end.length - c->cap);
}

/* Sets key to valid text, and keyBase64 to the exact bytes where they differ from it. */
static void set_bytes(Json *object, const char *key, const char *data, size_t length) {
    json_set(object, key, json_new_bytes(data, length));
    if (!utf8_is_valid(data, length)) {
        autofree char *exact_key = xasprintf("%sBase64", key), *exact = base64_encode(data, length);
        json_set_string(object, exact_key, exact);
    }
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

    Json *event = json_new_object();
    json_set_string(event, "event", stream_names[stream]);
    set_bytes(event, "data", data, length);
    return event;
}

/* Half each, and whatever the other does not need. */
static uint64_t share_of(const Capture *c, Stream stream) {
    uint64_t half = stream == STREAM_OUT ? c->cap - c->cap / 2 : c->cap / 2;
    return c->cap - min_u64(c->streams[!stream].total, c->cap - half);
}

static void append_last(const Captured *s, size_t length, Buf *out) {
    autodone(buf) Buf last = { 0 };
    size_t from_end = min_u64(length, s->end.length), from_start = length - from_end;

    buf_append(&last, buf_string(&s->start) + s->start.length - from_start, from_start);
    buf_append(&last, buf_string(&s->end) + s->end.length - from_end, from_end);

    size_t cut = 0; /* the rest of a character whose start is gone */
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

void capture_report(const Capture *c, Json *result) {
    for (Stream stream = 0; stream < STREAM_COUNT; stream++) {
        autodone(buf) Buf bytes = { 0 };
        autofree char *count_key = xasprintf("%sBytes", stream_names[stream]);

        select_bytes(c, stream, &bytes);
        set_bytes(result, stream_names[stream], buf_string(&bytes), bytes.length);
        json_set_u64(result, count_key, c->streams[stream].total);
    }
    json_set_bool(result, "stdioTruncated", capture_overflowed(c));
}

void capture_done(Capture *c) {
    for (Stream stream = 0; stream < STREAM_COUNT; stream++) {
        buf_done(&c->streams[stream].start);
        buf_done(&c->streams[stream].end);
    }
}

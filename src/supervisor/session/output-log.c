#include "supervisor/session/output-log.h"

#include "base/text.h"

#define CHARACTER_MAX_BYTES 4

static size_t mark_index(const OutputLog *log, uint64_t offset) {
    return offset / 8 - log->first_offset / 8;
}

static Stream stream_at(const OutputLog *log, uint64_t offset) {
    return (uint8_t) log->marks.data[mark_index(log, offset)] >> offset % 8 & 1 ? STREAM_ERR : STREAM_OUT;
}

/* Returns how many bytes can go so that cap of them are left, and a few more if that keeps a character whole.
 */
static size_t count_surplus(const char *data, size_t length, uint64_t cap) {
    return length <= 2 * cap ? 0 : length - cap - utf8_incomplete_tail(data, length - cap);
}

static void append(OutputLog *log, Stream stream, const char *data, size_t length) {
    uint64_t end = log->end_offset + length;
    size_t more = mark_index(log, end) + 1 - log->marks.length;

    buf_reserve(&log->marks, more);
    memset(log->marks.data + log->marks.length, 0, more);
    buf_commit(&log->marks, more);
    for (uint64_t at = log->end_offset; stream == STREAM_ERR && at < end; at++)
        ((uint8_t *) log->marks.data)[mark_index(log, at)] |= (uint8_t) (1U << at % 8);
    buf_append(&log->bytes, data, length);
    log->end_offset = end;
}

void output_log_add(OutputLog *log, uint64_t cap, Stream stream, const char *data, size_t length) {
    /* This keeps the buffer of a step with a small cap from growing to the size of a read. */
    size_t skipped = count_surplus(data, length, cap);
    if (skipped > 0) {
        buf_clear(&log->bytes);
        buf_clear(&log->marks);
        log->first_offset = log->end_offset += skipped;
    }
    append(log, stream, data + skipped, length - skipped);

    size_t dropped = count_surplus(log->bytes.data, log->bytes.length, cap);
    if (dropped > 0) {
        buf_drop_front(&log->bytes, dropped);
        buf_drop_front(&log->marks, mark_index(log, log->first_offset + dropped));
        log->first_offset += dropped;
    }
}

/* Returns the offset at which the log ends without the start of a character whose rest is still to come. */
static uint64_t whole_end(const OutputLog *log) {
    size_t run = 0;

    while (run < min_u64(log->bytes.length, CHARACTER_MAX_BYTES) &&
           stream_at(log, log->end_offset - run - 1) == stream_at(log, log->end_offset - 1))
        run++;
    return log->end_offset - utf8_incomplete_tail(buf_string(&log->bytes) + log->bytes.length - run, run);
}

bool output_log_has_more(const OutputLog *log, uint64_t offset) {
    return offset < whole_end(log);
}

void output_log_read(const OutputLog *log, uint64_t offset, bool has_ended, Json *answer) {
    Buf streams[STREAM_COUNT] = { { 0 } };

    offset = min_u64(max_u64(offset, log->first_offset), log->end_offset);
    uint64_t end = has_ended ? log->end_offset : max_u64(offset, whole_end(log));
    for (uint64_t from = offset, to; from < end; from = to) {
        Stream stream = stream_at(log, from);
        for (to = from + 1; to < end && stream_at(log, to) == stream; to++)
            continue;
        buf_append(&streams[stream], log->bytes.data + (from - log->first_offset), to - from);
    }

    json_set_u64(answer, "offset", offset);
    json_set_u64(answer, "nextOffset", end);
    for (Stream stream = 0; stream < STREAM_COUNT; stream++) {
        output_describe(stream, buf_string(&streams[stream]), streams[stream].length, answer);
        buf_done(&streams[stream]);
    }
}

void output_log_done(OutputLog *log) {
    buf_done(&log->bytes);
    buf_done(&log->marks);
}

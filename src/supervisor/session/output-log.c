#include "supervisor/session/output-log.h"

#include "base/text.h"

typedef struct Piece {
    uint32_t length;
    Stream stream;
} Piece;

static Piece piece_at(const OutputLog *log, size_t at) {
    Piece piece;

    memcpy(&piece, log->pieces.data + at, sizeof piece);
    return piece;
}

static void drop_oldest(OutputLog *log, uint64_t cap) {
    size_t at = 0;

    while (at < log->pieces.length) {
        Piece piece = piece_at(log, at);
        if (log->pieces.length - (at + sizeof piece + piece.length) < cap)
            break;
        at += sizeof piece + piece.length;
        log->first_offset += piece.length;
    }
    buf_drop_front(&log->pieces, at);
}

void output_log_add(OutputLog *log, uint64_t cap, Stream stream, const char *data, size_t length) {
    if (length > cap) {
        buf_clear(&log->pieces);
        log->first_offset = log->end_offset += length - cap;
        data += length - cap;
        length = cap;
    }
    buf_append(&log->pieces, &(Piece){ (uint32_t) length, stream }, sizeof(Piece));
    buf_append(&log->pieces, data, length);
    log->end_offset += length;
    if (log->pieces.length > 2 * cap)
        drop_oldest(log, cap);
}

/* Appends what has come from the offset on to the two buffers. Returns the offset that follows it. */
static uint64_t gather(const OutputLog *log, uint64_t offset, bool has_ended,
                       Buf streams[static STREAM_COUNT]) {
    uint64_t piece_offset = log->first_offset, last_run = 0;
    Stream last = STREAM_OUT;

    for (size_t at = 0; at < log->pieces.length;) {
        Piece piece = piece_at(log, at);
        size_t skipped = min_u64(piece.length, offset - min_u64(offset, piece_offset));

        buf_append(&streams[piece.stream], log->pieces.data + at + sizeof piece + skipped,
                   piece.length - skipped);
        last_run = (piece.stream == last ? last_run : 0) + piece.length - skipped;
        last = piece.stream;
        at += sizeof piece + piece.length;
        piece_offset += piece.length;
    }

    size_t held = has_ended ? 0 : utf8_incomplete_tail(buf_string(&streams[last]), streams[last].length);
    held = held <= last_run ? held : 0;
    buf_truncate(&streams[last], streams[last].length - held);
    return log->end_offset - held;
}

bool output_log_has_more(const OutputLog *log, uint64_t offset) {
    if (offset >= log->end_offset || log->end_offset - offset >= 4) /* A character has four bytes at most. */
        return offset < log->end_offset;

    Buf streams[STREAM_COUNT] = { { 0 } };
    uint64_t next_offset = gather(log, offset, false, streams);
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        buf_done(&streams[stream]);
    return next_offset > offset;
}

void output_log_read(const OutputLog *log, uint64_t offset, bool has_ended, Json *answer) {
    Buf streams[STREAM_COUNT] = { { 0 } };

    offset = min_u64(max_u64(offset, log->first_offset), log->end_offset);
    json_set_u64(answer, "offset", offset);
    json_set_u64(answer, "nextOffset", gather(log, offset, has_ended, streams));
    for (Stream stream = 0; stream < STREAM_COUNT; stream++) {
        output_describe(stream, buf_string(&streams[stream]), streams[stream].length, answer);
        buf_done(&streams[stream]);
    }
}

void output_log_done(OutputLog *log) {
    buf_done(&log->pieces);
}

#include "shared/protocol/frame.h"

#include "base/json.h"

size_t frame_skip_space(const char *data, size_t from, size_t length) {
    while (from < length && data[from] && strchr(" \t\r\n", data[from]))
        from++;
    return from;
}

static bool frame_scan_object(Frame *f, const char *data, size_t length) {
    while (f->end < length) {
        char c = data[f->end++];

        if (f->in_string) {
            if ((unsigned char) c < 0x20)
                return true;
            f->in_string = f->escaped || c != '"';
            f->escaped = !f->escaped && c == '\\';
        } else if (c == '"')
            f->in_string = true;
        else if (c == '{' || c == '[') {
            if (++f->depth > JSON_LIMITS_DEFAULT.depth)
                return true;
        } else if (((c == '}' || c == ']') && --f->depth == 0) || c == '/' || c == '\0')
            return true;
    }
    return false;
}

bool frame_scan(Frame *f, const char *data, size_t length) {
    if (f->depth > 0)
        return frame_scan_object(f, data, length);

    if (f->end == 0 && length > 0 && memcmp(data, "\xef\xbb\xbf", min_u64(length, 3)) == 0) {
        if (length < 3)
            return false;
        f->end = 3;
    }
    f->start = f->end = frame_skip_space(data, f->end, length);
    if (f->end == length)
        return false;
    if (data[f->end] == '{')
        return frame_scan_object(f, data, length);

    f->end = length;
    return true;
}

/* This file finds only where each value ends. json_parse() then decides whether it is valid. */
#include "base/json-sequence.h"

#include "base/text.h"

static const char byte_order_mark[] = "\xef\xbb\xbf";

static bool is_space(char c) {
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static int end_value(JsonSequence *s, Error *err) {
    const char *text = buf_string(&s->value);
    Error cause = { 0 };
    Json *value;

    int r = json_parse(text, s->value.length, JSON_LIMITS_TRUSTED, &value, &cause);
    s->newlines += json_line_at(text, r < 0 ? min_u64(cause.offset, s->value.length) : s->value.length) - 1;
    if (r < 0)
        return refuse(err, -EINVAL, "%s", cause.message);

    buf_done(&s->value);
    s->in_value = false;
    if (s->place != SEQUENCE_OUTSIDE_ARRAY)
        s->place = SEQUENCE_AFTER_ITEM;
    s->count++;
    s->visit(value, s->context);
    return 0;
}

/* Returns how many of the bytes belong to the value, and says whether it ends with them. */
static size_t scan_value(JsonSequence *s, const char *data, size_t length, bool *ret_ended) {
    *ret_ended = true;
    for (size_t i = 0; i < length; i++) {
        char c = data[i];

        if (s->in_string) {
            s->in_string = s->escaped || c != '"';
            s->escaped = !s->escaped && c == '\\';
        } else if (c == '"')
            s->in_string = true;
        else if (c == '{' || c == '[')
            s->depth++;
        else if (s->depth == 0 && (is_space(c) || c == ',' || c == ']'))
            return i;
        else if (s->depth > 0 && (c == '}' || c == ']') && --s->depth == 0)
            return i + 1;
    }
    *ret_ended = false;
    return length;
}

/* Deals with one byte between values. Returns 1 if it has used the byte, and 0 if a value begins with it. */
static int pass_punctuation(JsonSequence *s, char c, Error *err) {
    if (is_space(c))
        s->newlines += c == '\n';
    else if (s->offset < strlen(byte_order_mark) && c == byte_order_mark[s->offset])
        return 1;
    else if (c == '[' && s->place == SEQUENCE_OUTSIDE_ARRAY) {
        s->place = SEQUENCE_BEFORE_FIRST_ITEM;
        s->has_array = true;
    } else if (c == ']' && (s->place == SEQUENCE_BEFORE_FIRST_ITEM || s->place == SEQUENCE_AFTER_ITEM))
        s->place = SEQUENCE_OUTSIDE_ARRAY;
    else if (c == ',' && s->place == SEQUENCE_AFTER_ITEM)
        s->place = SEQUENCE_AFTER_COMMA;
    else if (s->place == SEQUENCE_AFTER_ITEM)
        return refuse(err, -EINVAL, "a comma or the end of the array must follow an item");
    else if (c == ',' || c == ']')
        return refuse(err, -EINVAL, "a value must come before this '%c'", c);
    else {
        s->in_value = true;
        return 0;
    }
    return 1;
}

int json_sequence_feed(JsonSequence *s, const char *data, size_t length, Error *err) {
    for (size_t used; length > 0; data += used, length -= used, s->offset += used) {
        if (!s->in_value) {
            int r = pass_punctuation(s, *data, err);
            if (r < 0)
                return r;
            used = (size_t) r;
            continue;
        }

        bool ended;
        used = scan_value(s, data, length, &ended);
        if (used > s->value_max_bytes - s->value.length)
            return refuse(err, -ENOBUFS, "a value is larger than %s", format_bytes(s->value_max_bytes).text);
        buf_append(&s->value, data, used);
        int r = ended ? end_value(s, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

int json_sequence_end(JsonSequence *s, Error *err) {
    int r = s->in_value ? end_value(s, err) : 0;

    if (r >= 0 && s->place != SEQUENCE_OUTSIDE_ARRAY)
        return refuse(err, -EINVAL, "the text ends within an array");
    return r;
}

void json_sequence_done(JsonSequence *s) {
    buf_done(&s->value);
}

/* yajl tokenizes. It lets through bad UTF-8, lone surrogates, repeated keys, any depth and some trailing
 * text, so a pass before it and the callbacks after it refuse those. */
#include <yajl/yajl_parse.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

#define refuse_at(err, at, ...) (*(err) = (Error){ .offset = (at) }, refuse(err, -EINVAL, __VA_ARGS__))

typedef struct Builder {
    yajl_handle parser;
    JsonLimits limits;
    size_t base; /* where the text given to yajl starts */
    Json *root, *open;
    Buf key; /* of the member whose value comes next */
    size_t key_offset;
    size_t depth, values;
    Error *err;
    int result;
} Builder;

static int check_encoding(const char *s, size_t length, Error *err) {
    const unsigned char *b = (const unsigned char *) s;

    if (length >= 2 && ((b[0] == 0xff && b[1] == 0xfe) || (b[0] == 0xfe && b[1] == 0xff) || !b[0] != !b[1] ||
                        (length >= 4 && !b[0] && b[3])))
        return refuse_at(err, 0, "the text is UTF-16 or UTF-32; save it as UTF-8");

    size_t valid = utf8_valid_prefix(s, length);
    if (valid < length)
        return refuse_at(err, valid, "invalid UTF-8 (0x%02x); save the text as UTF-8", b[valid]);
    return 0;
}

/* The code unit of a \uXXXX escape at s, or 0. */
static unsigned long escaped_unit(const char *s, size_t length) {
    char hex[5] = "";
    if (length < 6 || s[0] != '\\' || s[1] != 'u')
        return 0;
    memcpy(hex, s + 2, 4);
    return strtoul(hex, NULL, 16);
}

/* Moves *at from an opening quote to its closing one. */
static int check_string(const char *s, size_t length, size_t *at, Error *err) {
    for (size_t i = *at + 1; i < length; i++) {
        if (s[i] == '"') {
            *at = i;
            return 0;
        }
        if ((unsigned char) s[i] < 0x20)
            return refuse_at(err, i,
                             "a line break or control character inside a string; close the string or "
                             "escape it");
        if (s[i] != '\\')
            continue;

        unsigned long unit = escaped_unit(s + i, length - i) & 0xfc00;
        if (unit == 0xd800 && (escaped_unit(s + i + 6, length - i - 6) & 0xfc00) == 0xdc00)
            i += 6;
        else if (unit == 0xd800 || unit == 0xdc00)
            return refuse_at(err, i, "a lone surrogate escape");
        i++;
    }
    return refuse_at(err, *at, "a string that is never closed");
}

static int check_syntax(const char *s, size_t length, size_t start, Error *err) {
    size_t depth = 0;
    char last = '\0';

    for (size_t i = start; i < length; i++) {
        char c = s[i];
        if (c == ' ' || c == '\t' || c == '\r' || c == '\n')
            continue;
        if (c == '/' || c == '#')
            return refuse_at(err, i, "JSON has no comments");
        if (depth == 0 && (last == '}' || last == ']'))
            return refuse_at(err, i, "trailing text after the JSON value");
        if (c == '\'' || (unsigned char) c >= 0x80)
            return refuse_at(err, i,
                             "a character that JSON allows only in a string; use straight double "
                             "quotes and plain spaces");
        if ((unsigned char) c < 0x20)
            return refuse_at(err, i, "a control character (0x%02x)", (unsigned) c);
        if ((c == '}' || c == ']') && last == ',')
            return refuse_at(err, i, "a trailing comma before '%c'", c);

        if (c == '"' && check_string(s, length, &i, err) < 0)
            return -EINVAL;
        if (c == '{' || c == '[')
            depth++;
        else if ((c == '}' || c == ']') && depth > 0)
            depth--;
        last = c;
    }
    return last ? 0 : refuse_at(err, start, "the text is empty");
}

static size_t builder_offset(const Builder *b) {
    return b->base + yajl_get_bytes_consumed(b->parser);
}

/* yajl's callbacks return 0 to stop. */
static int builder_add(Builder *b, Json *value) {
    bool is_member = json_is(b->open, JSON_OBJECT);

    value->offset = is_member ? b->key_offset : builder_offset(b);
    if (b->open)
        json_add(b->open, is_member ? b->key.data : NULL, value);
    else
        b->root = value;

    if (++b->values > b->limits.values)
        b->result = refuse_at(b->err, value->offset, "more than %zu JSON values", b->limits.values);
    return b->result == 0;
}

static int builder_open(Builder *b, Json *container) {
    if (!builder_add(b, container))
        return 0;
    b->open = container;
    if (++b->depth > b->limits.depth)
        b->result = refuse_at(b->err, container->offset, "nesting deeper than %zu levels", b->limits.depth);
    return b->result == 0;
}

static int on_null(void *b) {
    return builder_add(b, json_new_null());
}

static int on_boolean(void *b, int value) {
    return builder_add(b, json_new_bool(value));
}

static int on_number(void *b, const char *text, size_t length) {
    return builder_add(b, json_new_text(JSON_NUMBER, text, length));
}

static int on_string(void *b, const unsigned char *text, size_t length) {
    return builder_add(b, json_new_text(JSON_STRING, text, length));
}

static int on_object(void *b) {
    return builder_open(b, json_new_object());
}

static int on_array(void *b) {
    return builder_open(b, json_new_array());
}

static int on_key(void *context, const unsigned char *text, size_t length) {
    Builder *b = context;
    buf_clear(&b->key);
    buf_append(&b->key, text, length);
    b->key_offset = builder_offset(b);
    if (strlen(b->key.data) != length)
        b->result = refuse_at(b->err, b->key_offset, "NUL in the key that starts \"%.64s\"", b->key.data);
    return b->result == 0;
}

static int on_close(void *context) {
    Builder *b = context;

    if (b->open->type == JSON_OBJECT && b->open->count > 1) {
        autofree Json **members = json_sorted_members(b->open);
        for (size_t i = 1; i < b->open->count && b->result == 0; i++)
            if (streq(members[i - 1]->key, members[i]->key))
                b->result = refuse_at(b->err, max_u64(members[i - 1]->offset, members[i]->offset),
                                      "the key \"%.64s\" is repeated", members[i]->key);
    }
    b->open = b->open->parent;
    b->depth--;
    return b->result == 0;
}

static int refuse_as_yajl(const Builder *b, size_t offset) {
    unsigned char *text = yajl_get_error(b->parser, 0, NULL, 0);
    const char *cause = strstr((const char *) text, ": ");

    cause = cause ? cause + 2 : (const char *) text;
    int length = (int) strcspn(cause, "\n");
    if (length > 0 && cause[length - 1] == '.')
        length--;
    int r = refuse_at(b->err, offset, "invalid JSON (%.*s)", length, cause);
    yajl_free_error(b->parser, text);
    return r;
}

int json_parse(const void *data, size_t length, JsonLimits limits, Json **ret, Error *err) {
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_close,
        .yajl_start_array = on_array,
        .yajl_end_array = on_close,
    };
    Error ignored;
    Builder b = { .limits = limits, .err = err ? err : &ignored };

    b.base = length >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    if (check_encoding(data, length, b.err) < 0 || check_syntax(data, length, b.base, b.err) < 0)
        return -EINVAL;

    b.parser = yajl_alloc(&callbacks, NULL, &b);
    yajl_config(b.parser, yajl_dont_validate_strings, 1);
    yajl_status status = yajl_parse(b.parser, (const unsigned char *) data + b.base, length - b.base);
    size_t stopped_at = status == yajl_status_ok ? length : builder_offset(&b);
    if (status == yajl_status_ok)
        status = yajl_complete_parse(b.parser);
    if (status == yajl_status_error)
        b.result = refuse_as_yajl(&b, stopped_at);
    yajl_free(b.parser);
    buf_done(&b.key);

    if (b.result < 0)
        json_free(b.root);
    else
        *ret = b.root;
    return b.result;
}

size_t json_line_at(const char *data, size_t offset) {
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += data[i] == '\n';
    return line;
}

/* Signatures cover the canonical form, so its bytes must never change. They are those that yajl's generator
 * gives, which is not used because it takes twice as long, and every step writes several documents. */
#include "base/alloc.h"
#include "base/json.h"

static int compare_keys(const void *a, const void *b) {
    return strcmp((*(Json *const *) a)->key, (*(Json *const *) b)->key);
}

Json **json_sorted_members(const Json *object) {
    Json **members = xcalloc(object->count, sizeof(Json *));
    for (size_t i = 0; i < object->count; i++)
        members[i] = object->items[i];
    qsort(members, object->count, sizeof(Json *), compare_keys);
    return members;
}

/* For each byte that JSON requires to be escaped, this has the letter that follows the backslash. */
static const char escapes[256] = {
    [0 ... 7] = 'u', ['\b'] = 'b', ['\t'] = 't',          ['\n'] = 'n', ['\v'] = 'u',
    ['\f'] = 'f',    ['\r'] = 'r', [0x0e ... 0x1f] = 'u', ['"'] = '"',  ['\\'] = '\\',
};

static void write_escape(unsigned char c, Buf *out) {
    static const char hex[] = "0123456789ABCDEF";
    const char escape[] = { '\\', escapes[c], '0', '0', hex[c >> 4], hex[c & 0xf] };

    buf_append(out, escape, escapes[c] == 'u' ? sizeof escape : 2);
}

/* The text is followed by a NUL, and may hold others. */
static void write_string(const char *text, size_t length, Buf *out) {
    const unsigned char *at = (const unsigned char *) text, *end = at + length;

    buf_append_char(out, '"');
    for (;; write_escape(*at++, out)) {
        const unsigned char *plain = at;
        while (!escapes[*at])
            at++;
        buf_append(out, plain, (size_t) (at - plain));
        if (at == end)
            break;
    }
    buf_append_char(out, '"');
}

static void write_indent(unsigned depth, Buf *out) {
    while (depth-- > 0)
        buf_append_string(out, "  ");
}

static void write_value(const Json *json, JsonFormat format, unsigned depth, Buf *out);

static void write_container(const Json *json, JsonFormat format, unsigned depth, Buf *out) {
    bool is_object = json->type == JSON_OBJECT, is_pretty = format == JSON_PRETTY;
    autofree Json **sorted = is_object && format == JSON_CANONICAL ? json_sorted_members(json) : NULL;

    buf_append_char(out, is_object ? '{' : '[');
    for (size_t i = 0; i < json->count; i++) {
        const Json *item = sorted ? sorted[i] : json->items[i];
        if (i > 0)
            buf_append_char(out, ',');
        if (is_pretty) {
            buf_append_char(out, '\n');
            write_indent(depth + 1, out);
        }
        if (is_object) {
            write_string(item->key, strlen(item->key), out);
            buf_append_char(out, ':');
        }
        if (is_object && is_pretty)
            buf_append_char(out, ' ');
        write_value(item, format, depth + 1, out);
    }
    if (is_pretty) {
        buf_append_string(out, json->count > 0 ? "\n" : "\n\n");
        write_indent(depth, out);
    }
    buf_append_char(out, is_object ? '}' : ']');
}

static void write_value(const Json *json, JsonFormat format, unsigned depth, Buf *out) {
    switch (json->type) {
    case JSON_NULL:
        buf_append_string(out, "null");
        break;
    case JSON_BOOL:
        buf_append_string(out, json->boolean ? "true" : "false");
        break;
    case JSON_NUMBER:
    case JSON_VERBATIM:
        buf_append(out, json->text, json->length);
        break;
    case JSON_STRING:
        write_string(json->text, json->length, out);
        break;
    case JSON_ARRAY:
    case JSON_OBJECT:
        write_container(json, format, depth, out);
        break;
    }
}

void json_format(const Json *json, JsonFormat format, Buf *out) {
    write_value(json, format, 0, out);
}

char *json_to_string(const Json *json, JsonFormat format) {
    Buf out = { 0 };
    json_format(json, format, &out);
    return buf_steal(&out);
}

Hash json_hash(const Json *json) {
    autodone(buf) Buf text = { 0 };
    json_format(json, JSON_CANONICAL, &text);
    return hash_bytes(text.data, text.length);
}

#include <assert.h>
#include <yajl/yajl_gen.h>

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

static void generate(yajl_gen gen, const Json *json, JsonFormat format) {
    yajl_gen_status status = yajl_gen_status_ok;

    switch (json->type) {
    case JSON_NULL:
        status = yajl_gen_null(gen);
        break;
    case JSON_BOOL:
        status = yajl_gen_bool(gen, json->boolean);
        break;
    case JSON_NUMBER:
    case JSON_VERBATIM: /* yajl copies the text of a number without looking at it. */
        status = yajl_gen_number(gen, json->text, json->length);
        break;
    case JSON_STRING:
        status = yajl_gen_string(gen, (const unsigned char *) json->text, json->length);
        break;
    case JSON_ARRAY:
        status = yajl_gen_array_open(gen);
        JSON_FOREACH (item, json)
            generate(gen, item, format);
        yajl_gen_array_close(gen);
        break;
    case JSON_OBJECT: {
        autofree Json **sorted = format == JSON_CANONICAL ? json_sorted_members(json) : NULL;
        status = yajl_gen_map_open(gen);
        for (size_t i = 0; i < json->count; i++) {
            const Json *member = sorted ? sorted[i] : json->items[i];
            yajl_gen_string(gen, (const unsigned char *) member->key, strlen(member->key));
            generate(gen, member, format);
        }
        yajl_gen_map_close(gen);
        break;
    }
    }
    /* The generator fails only past 127 levels, and no reader lets in that many. */
    assert(status == yajl_gen_status_ok);
    (void) status;
}

static void print_to(const Json *json, JsonFormat format, yajl_print_t print, void *context) {
    yajl_gen gen = yajl_gen_alloc(NULL);
    yajl_gen_config(gen, yajl_gen_print_callback, print, context);
    yajl_gen_config(gen, yajl_gen_beautify, format == JSON_PRETTY);
    yajl_gen_config(gen, yajl_gen_indent_string, "  ");
    generate(gen, json, format);
    yajl_gen_free(gen);
}

static void print_to_buf(void *buf, const char *text, size_t length) {
    buf_append(buf, text, length);
}

static void print_to_hasher(void *hasher, const char *text, size_t length) {
    hasher_add(hasher, text, length);
}

void json_format(const Json *json, JsonFormat format, Buf *out) {
    print_to(json, format, print_to_buf, out);
    if (format == JSON_PRETTY)
        out->data[--out->length] = '\0';
}

char *json_to_string(const Json *json, JsonFormat format) {
    Buf out = { 0 };
    json_format(json, format, &out);
    return buf_steal(&out);
}

Hash json_hash(const Json *json) {
    Hasher hasher = hasher_start();
    print_to(json, JSON_CANONICAL, print_to_hasher, &hasher);
    return hasher_finish(&hasher);
}

#include "base/json.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"

static void drop_key(Json *json) {
    if (json->key && json->key != json->key_room)
        free(json->key);
    json->key = NULL;
}

static void give_key(Json *json, const char *key) {
    size_t size = strlen(key) + 1;
    json->key = memcpy(size <= sizeof json->key_room ? json->key_room : xmalloc(size), key, size);
}

void json_free(Json *json) {
    if (!json)
        return;
    JSON_FOREACH (item, json)
        json_free(item);
    free(json->items);
    drop_key(json);
    free(json);
}

static Json **member_slot(const Json *object, const char *key, size_t length) {
    for (size_t i = 0; json_is(object, JSON_OBJECT) && i < object->count; i++) {
        const char *own = object->items[i]->key;
        if ((length == 0 || *own == *key) && strncmp(own, key, length) == 0 && own[length] == '\0')
            return &object->items[i];
    }
    return NULL;
}

Json *json_get(const Json *object, const char *key) {
    Json **slot = member_slot(object, key, strlen(key));
    return slot ? *slot : NULL;
}

Json *json_find(const Json *object, const char *dotted_keys) {
    for (const char *dot; (dot = strchr(dotted_keys, '.')); dotted_keys = dot + 1) {
        Json **slot = member_slot(object, dotted_keys, (size_t) (dot - dotted_keys));
        object = slot ? *slot : NULL;
    }
    return json_get(object, dotted_keys);
}

const char *json_string(const Json *json) {
    return json_is(json, JSON_STRING) ? json->text : NULL;
}

bool json_is_true(const Json *json) {
    return json_is(json, JSON_BOOL) && json->boolean;
}

bool json_has_string(const Json *array, const char *text) {
    JSON_FOREACH (item, array)
        if (streq(json_string(item), text))
            return true;
    return false;
}

/* This works on the digits, because strtod() would round 30000.0000000000001 to a whole number. */
int json_to_u64(const Json *json, uint64_t *ret) {
    if (!json_is(json, JSON_NUMBER))
        return -EINVAL;

    bool negative = json->text[0] == '-';
    const char *digits = json->text + negative, *end = digits + strcspn(digits, "eE");
    long exponent = *end ? strtol(end + 1, NULL, 10) : 0;
    exponent = exponent > INT32_MAX ? INT32_MAX : exponent < INT32_MIN ? INT32_MIN : exponent;

    int64_t whole_digits = (int64_t) strcspn(digits, ".eE") + exponent;
    uint64_t value = 0;
    bool overflow = false;

    for (const char *at = digits; at < end || (whole_digits > 0 && value != 0 && !overflow);) {
        char c = at < end ? *at++ : (char) '0';
        if (c == '.')
            continue;
        if (c != '0' && (negative || whole_digits <= 0))
            return -EINVAL;
        if (whole_digits-- > 0)
            overflow |= __builtin_mul_overflow(value, 10U, &value) ||
                        __builtin_add_overflow(value, (unsigned) (c - '0'), &value);
    }
    if (overflow)
        return -ERANGE;
    *ret = value;
    return 0;
}

uint64_t json_u64_or(const Json *json, uint64_t fallback) {
    (void) json_to_u64(json, &fallback);
    return fallback;
}

bool json_equal(const Json *a, const Json *b) {
    if (!a || !b || a->type != b->type || a->boolean != b->boolean || a->length != b->length ||
        a->count != b->count)
        return false;
    if (a->count == 0)
        return a->length == 0 || memcmp(a->text, b->text, a->length) == 0;

    bool is_object = a->type == JSON_OBJECT;
    autofree Json **sorted_a = is_object ? json_sorted_members(a) : NULL;
    autofree Json **sorted_b = is_object ? json_sorted_members(b) : NULL;
    for (size_t i = 0; i < a->count; i++)
        if (is_object ? !streq(sorted_a[i]->key, sorted_b[i]->key) || !json_equal(sorted_a[i], sorted_b[i])
                      : !json_equal(a->items[i], b->items[i]))
            return false;
    return true;
}

static Json *json_new(JsonType type) {
    Json *json = xmalloc(sizeof *json);
    *json = (Json){ .type = type };
    return json;
}

Json *json_new_text(JsonType type, const void *text, size_t length) {
    Json *json = xmalloc(sizeof *json + length + 1);

    *json = (Json){ .type = type, .text = json->text_room, .length = length };
    if (length > 0)
        memcpy(json->text, text, length);
    json->text[length] = '\0';
    return json;
}

Json *json_new_verbatim(const char *text) {
    return json_new_text(JSON_VERBATIM, text, strlen(text));
}

Json *json_new_null(void) {
    return json_new(JSON_NULL);
}

Json *json_new_bool(bool value) {
    Json *json = json_new(JSON_BOOL);
    json->boolean = value;
    return json;
}

Json *json_new_u64(uint64_t value) {
    char text[sizeof "18446744073709551615"];
    return json_new_text(JSON_NUMBER, text, (size_t) snprintf(text, sizeof text, "%" PRIu64, value));
}

Json *json_new_i64(int64_t value) {
    autofree char *text = xasprintf("%" PRId64, value);
    return json_new_text(JSON_NUMBER, text, strlen(text));
}

Json *json_new_bytes(const char *data, size_t length) {
    if (utf8_is_valid(data, length))
        return json_new_text(JSON_STRING, data, length);

    autodone(buf) Buf text = { 0 };
    utf8_repair(data, length, &text);
    return json_new_text(JSON_STRING, text.data, text.length);
}

Json *json_new_string(const char *s) {
    return s ? json_new_bytes(s, strlen(s)) : json_new_null();
}

Json *json_new_printf(const char *format, ...) {
    va_list args;
    va_start(args, format);
    autofree char *s = xvasprintf(format, args);
    va_end(args);
    return json_new_string(s);
}

Json *json_new_hash(const Hash *hash) {
    return json_new_string(hash->text[0] ? hash->text : NULL);
}

Json *json_new_array(void) {
    return json_new(JSON_ARRAY);
}

Json *json_new_strv(const Strv *strings) {
    Json *array = json_new_array();
    STRV_FOREACH (s, strings)
        json_append(array, json_new_string(s));
    return array;
}

Json *json_new_object(void) {
    return json_new(JSON_OBJECT);
}

Json *json_copy(const Json *json) {
    if (!json)
        return json_new_null();

    Json *copy = json->text ? json_new_text(json->type, json->text, json->length) : json_new(json->type);
    copy->boolean = json->boolean;
    JSON_FOREACH (item, json)
        json_add(copy, item->key, json_copy(item));
    return copy;
}

Json *json_append(Json *array, Json *value) {
    value->parent = array;
    return *ARRAY_PUSH(array->items, array->count) = value;
}

Json *json_add(Json *object, const char *key, Json *value) {
    if (key)
        give_key(value, key);
    return json_append(object, value);
}

Json *json_set(Json *object, const char *key, Json *value) {
    Json **slot = member_slot(object, key, strlen(key));
    if (!slot)
        return json_add(object, key, value);

    give_key(value, key);
    value->parent = object;
    json_free(*slot);
    return *slot = value;
}

Json *json_take(Json *object, const char *key) {
    Json **slot = member_slot(object, key, strlen(key));
    if (!slot)
        return NULL;

    Json *member = *slot;
    object->count--;
    memmove(slot, slot + 1, (size_t) (object->items + object->count - slot) * sizeof(Json *));
    member->parent = NULL;
    drop_key(member);
    return member;
}

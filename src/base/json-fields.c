#include "base/json-fields.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"

static void append_place(const Json *value, Buf *out) {
    const Json *parent = value->parent;
    if (!parent)
        return;

    append_place(parent, out);
    if (value->key)
        buf_printf(out, "%s%.64s", out->length > 0 ? "." : "", value->key);
    for (size_t i = 0; !value->key && i < parent->count; i++)
        if (parent->items[i] == value)
            buf_printf(out, "[%zu]", i);
}

void json_blame(const Json *value, Error *err, const char *format, ...) {
    if (!err)
        return;

    va_list args;
    va_start(args, format);
    autofree char *cause = xvasprintf(format, args);
    va_end(args);

    autodone(buf) Buf place = { 0 };
    append_place(value, &place);
    error_set(err, ERROR_PLAIN, -EINVAL, "%s%s%s", buf_string(&place), place.length > 0 ? ": " : "", cause);
    err->offset = value->offset;
}

static int expect_type(const Json *value, JsonType type, Error *err) {
    static const char *const names[] = { "null",     "true or false", "a number",
                                         "a string", "an array",      "an object" };

    if (value->type != type)
        return json_refuse(value, err, "expected %s, not %s", names[type], names[value->type]);
    return 0;
}

static int expect_size(const Json *value, const Field *field, size_t size, const char *unit, Error *err) {
    if (size < field->min && field->min == 1)
        return json_refuse(value, err, "must not be empty");
    if (size < field->min)
        return json_refuse(value, err, "needs at least %" PRIu64 " %s", field->min, unit);
    if (field->max > 0 && size > field->max)
        return json_refuse(value, err, "has %zu %s, and the limit is %" PRIu64, size, unit, field->max);
    return 0;
}

static int refuse_unknown(const Json *member, const Field *fields, Error *err) {
    autodone(strv) Strv names = { 0 };

    for (const Field *f = fields; f->name; f++) {
        if (text_is_near(member->key, f->name))
            return json_refuse(member, err, "unknown field; did you mean \"%s\"?", f->name);
        strv_add(&names, f->name);
    }
    autofree char *known = strv_join(&names, ", ");
    return json_refuse(member, err, "unknown field; the fields are %s", known);
}

int json_read_fields(const Json *object, const Field *fields, void *target, Error *err) {
    int r = expect_type(object, JSON_OBJECT, err);
    if (r < 0)
        return r;

    /* Unknown fields are reported first, because a misspelt field also explains a missing one. */
    JSON_FOREACH (member, object) {
        const Field *f = fields;
        while (f->name && !streq(f->name, member->key))
            f++;
        if (!f->name)
            return refuse_unknown(member, fields, err);
    }

    for (const Field *f = fields; f->name && r >= 0; f++) {
        const Json *value = json_get(object, f->name);
        bool required = f->flags & FIELD_REQUIRED;

        if (!value && required)
            return json_refuse(object, err, "the field \"%s\" is missing", f->name);
        if (value && (required || value->type != JSON_NULL))
            r = f->read(value, f, (char *) target + f->offset, err);
    }
    return r;
}

int field_bool(const Json *value, UNUSED const Field *field, void *target, Error *err) {
    int r = expect_type(value, JSON_BOOL, err);
    if (r >= 0)
        *(bool *) target = value->boolean;
    return r;
}

int field_u64(const Json *value, const Field *field, void *target, Error *err) {
    int r = expect_type(value, JSON_NUMBER, err);
    if (r < 0)
        return r;

    uint64_t number = UINT64_MAX, max = field->max > 0 ? field->max : INT64_MAX;
    if (json_to_u64(value, &number) == -EINVAL || number < field->min)
        return json_refuse(value, err, "expected a whole number of at least %" PRIu64, field->min);
    if (number > max && !(field->flags & FIELD_CLAMP))
        return json_refuse(value, err, "must be at most %" PRIu64, max);
    *(uint64_t *) target = min_u64(number, max);
    return 0;
}

int field_text(const Json *value, const Field *field, void *target, Error *err) {
    if (expect_type(value, JSON_STRING, err) < 0 ||
        expect_size(value, field, value->length, "bytes", err) < 0)
        return -EINVAL;
    *(const Json **) target = value;
    return 0;
}

int field_string(const Json *value, const Field *field, void *target, Error *err) {
    int r = field_text(value, field, &value, err);
    if (r < 0)
        return r;
    if (strlen(value->text) != value->length)
        return json_refuse(value, err, "must not hold a NUL character");
    *(const char **) target = value->text;
    return 0;
}

int field_choice(const Json *value, const Field *field, void *target, Error *err) {
    const char *const *names = field->detail;
    const char *text;
    int r = field_string(value, field, &text, err);
    if (r < 0)
        return r;

    autodone(strv) Strv quoted = { 0 };
    for (int i = 0; names[i]; i++) {
        if (streq(names[i], text)) {
            *(int *) target = i;
            return 0;
        }
        strv_addf(&quoted, "\"%s\"", names[i]);
    }
    autofree char *choices = strv_join(&quoted, ", ");
    return json_refuse(value, err, "\"%.64s\" is not one of %s", text, choices);
}

int field_array(const Json *value, const Field *field, void *target, Error *err) {
    if (expect_type(value, JSON_ARRAY, err) < 0 || expect_size(value, field, value->count, "items", err) < 0)
        return -EINVAL;
    *(const Json **) target = value;
    return 0;
}

int field_strings(const Json *value, const Field *field, void *target, Error *err) {
    JSON_FOREACH (item, json_is(value, JSON_ARRAY) ? value : NULL)
        if (field_comment(item, field, NULL, err) < 0)
            return -EINVAL;
    return field_array(value, field, target, err);
}

int field_object(const Json *value, UNUSED const Field *field, void *target, Error *err) {
    int r = expect_type(value, JSON_OBJECT, err);
    if (r >= 0)
        *(const Json **) target = value;
    return r;
}

int field_struct(const Json *value, const Field *field, void *target, Error *err) {
    return json_read_fields(value, field->detail, target, err);
}

int field_comment(const Json *value, UNUSED const Field *field, UNUSED void *target, Error *err) {
    const char *text;
    return field_string(value, &(Field){ 0 }, &text, err);
}

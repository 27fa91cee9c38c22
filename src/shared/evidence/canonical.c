#include "shared/evidence/canonical.h"

#include <float.h>
#include <locale.h>

#include "base/alloc.h"

bool json_is_normalized(const Json *json) {
    if (json->type == JSON_NUMBER)
        return json->length <= DBL_DIG && strspn(json->text, "0123456789") == json->length;
    JSON_FOREACH (item, json)
        if (!json_is_normalized(item))
            return false;
    return true;
}

static Json *normalized_number(const Json *number) {
    /* A program that links the library may have chosen a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), previous = uselocale(plain);
    double value = strtod(number->text, NULL);
    value = value > DBL_MAX ? DBL_MAX : value < -DBL_MAX ? -DBL_MAX : value;
    autofree char *text = xasprintf("%.17g", value == 0 ? 0.0 : value);
    uselocale(previous);
    freelocale(plain);
    return json_new_text(JSON_NUMBER, text, strlen(text));
}

Json *json_copy_normalized(const Json *json) {
    if (json_is(json, JSON_NUMBER) && !json_is_normalized(json))
        return normalized_number(json);
    if (!json || json->count == 0)
        return json_copy(json);

    Json *copy = json->type == JSON_OBJECT ? json_new_object() : json_new_array();
    JSON_FOREACH (item, json)
        json_add(copy, item->key, json_copy_normalized(item));
    return copy;
}

void json_format_normalized(const Json *json, Buf *out) {
    autoptr(json) Json *copy = json && json_is_normalized(json) ? NULL : json_copy_normalized(json);
    json_format(copy ? copy : json, JSON_CANONICAL, out);
}

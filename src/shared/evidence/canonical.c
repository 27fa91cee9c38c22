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

static void normalize_number(Json *number) {
    /* A program that links the library may have chosen a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), previous = uselocale(plain);
    double value = strtod(number->text, NULL);
    value = value > DBL_MAX ? DBL_MAX : value < -DBL_MAX ? -DBL_MAX : value;
    free(number->text);
    number->text = xasprintf("%.17g", value == 0 ? 0.0 : value);
    number->length = strlen(number->text);
    uselocale(previous);
    freelocale(plain);
}

static void normalize(Json *json) {
    if (json->type == JSON_NUMBER && !json_is_normalized(json))
        normalize_number(json);
    JSON_FOREACH (item, json)
        normalize(item);
}

Json *json_copy_normalized(const Json *json) {
    Json *copy = json_copy(json);
    normalize(copy);
    return copy;
}

void json_format_normalized(const Json *json, Buf *out) {
    autoptr(json) Json *copy = json && json_is_normalized(json) ? NULL : json_copy_normalized(json);
    json_format(copy ? copy : json, JSON_CANONICAL, out);
}

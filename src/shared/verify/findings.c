#include "base/alloc.h"
#include "shared/verify/checks.h"

static PRINTF(3, 0) void add_finding(Json *findings, const char *field, const char *format, va_list args) {
    JSON_FOREACH (earlier, findings)
        if (streq(json_string(json_get(earlier, "field")), field))
            return;

    autofree char *problem = xvasprintf(format, args);
    Json *finding = json_append(findings, json_new_object());
    json_set_string(finding, "field", field);
    json_set_string(finding, "problem", problem);
}

void find_fault(const Check *c, const void *member, const char *format, ...) {
    autofree char *field = result_field_name((size_t) ((const char *) member - (const char *) &c->result));
    va_list args;

    va_start(args, format);
    add_finding(c->findings, field, format, args);
    va_end(args);
}

void find_fault_named(const Check *c, const char *field, const char *format, ...) {
    va_list args;

    va_start(args, format);
    add_finding(c->findings, field, format, args);
    va_end(args);
}

char *findings_to_text(const Json *findings) {
    Buf text = { 0 };

    JSON_FOREACH (finding, findings)
        buf_printf(&text, "%s%s %s", text.length > 0 ? "; " : "", json_string(json_get(finding, "field")),
                   json_string(json_get(finding, "problem")));
    return buf_steal(&text);
}

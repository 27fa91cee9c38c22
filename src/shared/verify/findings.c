#include "base/alloc.h"
#include "shared/verify/checks.h"

void finding_add(Json *findings, const char *field, const char *format, ...) {
    JSON_FOREACH (earlier, findings)
        if (streq(json_string(json_get(earlier, "field")), field))
            return;

    va_list args;
    va_start(args, format);
    autofree char *problem = xvasprintf(format, args);
    va_end(args);

    Json *finding = json_append(findings, json_new_object());
    json_set_string(finding, "field", field);
    json_set_string(finding, "problem", problem);
}

char *findings_to_text(const Json *findings) {
    Buf text = { 0 };

    JSON_FOREACH (finding, findings)
        buf_printf(&text, "%s%s %s", text.length > 0 ? "; " : "", json_string(json_get(finding, "field")),
                   json_string(json_get(finding, "problem")));
    return buf_steal(&text);
}

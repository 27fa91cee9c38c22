#include "shared/cutover/utc.h"

#include <time.h>

#define UTC_FORMAT "%Y-%m-%dT%H:%M:%SZ"

TimeText format_utc(uint64_t seconds) {
    TimeText out = { "" };
    time_t when = (time_t) seconds;
    struct tm parts;

    if (!gmtime_r(&when, &parts) || strftime(out.text, sizeof out.text, UTC_FORMAT, &parts) == 0)
        out.text[0] = '\0';
    return out;
}

int field_utc(const Json *value, UNUSED const Field *field, void *target, Error *err) {
    const char *text = json_string(value);
    struct tm parts = { 0 };
    time_t seconds = text && strptime(text, UTC_FORMAT, &parts) ? timegm(&parts) : -1;

    /* Formatting the time again and comparing refuses the 30th of February, and any text after the time. */
    if (seconds < 0 || !streq(format_utc((uint64_t) seconds).text, text) || strlen(text) != value->length)
        return json_refuse(value, err, "must be a time such as 2030-01-31T12:00:00Z");
    *(uint64_t *) target = (uint64_t) seconds;
    return 0;
}

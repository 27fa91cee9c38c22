#include "base/envfile.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"

#define ENVFILE_MAX_BYTES (64 * KIB)

static char *trim(char *s) {
    s += strspn(s, " \t");
    for (size_t n = strlen(s); n > 0 && strchr(" \t", s[n - 1]);)
        s[--n] = '\0';
    return s;
}

static bool is_variable_name(const char *s) {
    if (!*s || isdigit((unsigned char) *s))
        return false;
    for (; *s; s++)
        if (!isalnum((unsigned char) *s) && *s != '_')
            return false;
    return true;
}

static int parse_line(char *line, Strv *assignments, Error *err) {
    line = trim(line);
    if (!*line || *line == '#' || *line == ';')
        return 0;
    if (startswith(line, "export "))
        line += strlen("export ");

    char *value = strchr(line, '=');
    if (!value)
        return refuse(err, -EINVAL, "expected NAME=value");
    *value++ = '\0';
    const char *name = trim(line);
    if (!is_variable_name(name))
        return refuse(err, -EINVAL, "a name holds only letters, digits and underscores");

    value = trim(value);
    if (*value == '"' || *value == '\'') {
        char *end = strchr(value + 1, *value);
        if (!end)
            return refuse(err, -EINVAL, "the value of %s lacks its closing quote", name);
        if (end[1])
            return refuse(err, -EINVAL, "text follows the quoted value of %s", name);
        *end = '\0';
        value++;
    } else if (strstr(value, " #") || strstr(value, "\t#"))
        return refuse(err, -EINVAL,
                      "systemd takes a comment after %s as part of its value; move it to a line "
                      "of its own",
                      name);

    strv_addf(assignments, "%s=%s", name, value);
    return 0;
}

int envfile_parse(const char *data, size_t length, Strv *assignments, Error *err) {
    if (memchr(data, '\0', length))
        return refuse(err, -EINVAL, "holds NUL bytes, as UTF-16 does; save it as UTF-8");
    if (!utf8_is_valid(data, length))
        return refuse(err, -EINVAL, "is not valid UTF-8; save it as UTF-8");

    autofree char *copy = xmemdup0(data, length);
    char *line = startswith(copy, "\xef\xbb\xbf") ? copy + 3 : copy;

    for (unsigned number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (startswith(end, "\r\n") ? 2 : *end ? 1 : 0);
        *end = '\0';
        int r = parse_line(line, assignments, err);
        if (r < 0)
            return fail_within(err, r, "line %u", number);
        line = next;
    }
    return 0;
}

int envfile_read(const char *path, Strv *assignments, Error *err) {
    autodone(buf) Buf content = { .limit = ENVFILE_MAX_BYTES };
    int r = file_read_at(AT_FDCWD, path, &content);
    if (r < 0)
        return fail(err, r == -ENOBUFS ? -EFBIG : r, "read %s", path);
    r = envfile_parse(buf_string(&content), content.length, assignments, err);
    return r < 0 ? fail_within(err, r, "%s", path) : 0;
}

const char *envfile_get(const Strv *assignments, const char *name) {
    const char *value = NULL;
    STRV_FOREACH (assignment, assignments) {
        const char *rest = startswith(assignment, name);
        if (rest && *rest == '=')
            value = rest + 1;
    }
    return value;
}

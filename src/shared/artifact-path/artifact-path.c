#include "shared/artifact-path/artifact-path.h"

#include <limits.h>

#include "base/fs.h"
#include "base/text.h"

static const char *part_fault(const char *part, size_t length) {
    if (length == 0)
        return "has an empty part";
    if (length <= 2 && strspn(part, ".") >= length)
        return length == 2 ? "has a \"..\" part" : "has a \".\" part";
    if (length > NAME_MAX)
        return "has a part longer than 255 bytes";

    for (size_t at = 0, n; at < length; at += n) {
        uint32_t code = 0;
        n = utf8_decode(part + at, length - at, &code);
        if (n == 0)
            return "is not valid UTF-8";
        if (unicode_is_control(code))
            return "has a control character";
    }
    return NULL;
}

const char *artifact_path_fault(const char *path) {
    if (!*path)
        return "names no file";
    if (*path == '/')
        return "is absolute, and paths are relative to the run";
    if (strlen(path) > ARTIFACT_PATH_MAX_BYTES)
        return "is longer than 1024 bytes";

    for (const char *part = path;;) {
        size_t length = strcspn(part, "/");
        const char *fault = part_fault(part, length);
        if (fault || !part[length])
            return fault;
        part += length + 1;
    }
}

char *artifact_path_tidy(const char *path) {
    Buf tidy = { 0 };

    while (*path) {
        size_t length = strcspn(path, "/");
        size_t with_slash = length + (path[length] == '/');
        if (length != 1 || *path != '.')
            buf_append(&tidy, path, with_slash);
        path += with_slash;
    }
    if (tidy.length > 1 && tidy.data[tidy.length - 1] == '/')
        tidy.data[tidy.length - 1] = '\0';
    return buf_steal(&tidy);
}

bool artifact_path_is_reserved(const char *path) {
    return path_below(path, RESERVED_FOLDER);
}

#include "sandboxctl/folders/libarchive.h"

#include "sandboxctl/loader.h"

Libarchive libarchive;

int libarchive_load(Error *err) {
#define X(name) { "archive_" #name, &libarchive.name },
    static const LoadedFunction functions[] = { LIBARCHIVE_FUNCTIONS(X) };
#undef X
    return loader_load("libarchive.so.13", functions, ELEMENTS(functions), err);
}

const char *libarchive_message(struct archive *archive) {
    const char *message = libarchive.error_string(archive);
    return message ? message : "libarchive gave no reason";
}

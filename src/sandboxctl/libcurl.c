#include "sandboxctl/libcurl.h"

#include <dlfcn.h>

#define LIBCURL_SONAME "libcurl.so.4"

Libcurl libcurl;

int libcurl_load(Error *err) {
    static const struct {
        const char *name;
        void *target;
    } symbols[] = {
#define X(name) { "curl_" #name, &libcurl.name },
        LIBCURL_FUNCTIONS(X)
#undef X
    };
    static void *library;

    if (!library)
        library = dlopen(LIBCURL_SONAME, RTLD_NOW);
    if (!library)
        return refuse(err, -ELIBACC, "--url needs libcurl (Debian's libcurl4): %s", dlerror());

    for (size_t i = 0; i < ELEMENTS(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return refuse(err, -ELIBBAD, LIBCURL_SONAME " lacks %s", symbols[i].name);
        memcpy(symbols[i].target, &function, sizeof function);
    }
    return 0;
}

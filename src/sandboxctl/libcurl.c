#include "sandboxctl/libcurl.h"

#include <dlfcn.h>

#define SONAME "libcurl.so.4"

Libcurl libcurl;

int libcurl_load(Error *err) {
#define X(name) { "curl_" #name, &libcurl.name },
    static const struct {
        const char *name;
        void *pointer; /* where its address goes */
    } functions[] = { LIBCURL_FUNCTIONS(X) };
#undef X

    /* With RTLD_GLOBAL, each name resolves as it would have if the library had been linked. */
    if (!dlopen(SONAME, RTLD_NOW | RTLD_GLOBAL))
        return refuse(err, -ELIBACC, "install the library " SONAME " (%s)", dlerror());
    for (size_t i = 0; i < ELEMENTS(functions); i++) {
        void *address = dlsym(RTLD_DEFAULT, functions[i].name);
        if (!address)
            return refuse(err, -ELIBBAD, SONAME " lacks %s", functions[i].name);
        memcpy(functions[i].pointer, &address, sizeof address);
    }
    return 0;
}

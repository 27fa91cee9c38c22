#include "sandboxctl/loader.h"

#include <dlfcn.h>

int loader_load(const char *soname, const LoadedFunction *functions, size_t count, Error *err) {
    /* With RTLD_GLOBAL, each name resolves as it would have if the library had been linked. */
    if (!dlopen(soname, RTLD_NOW | RTLD_GLOBAL))
        return refuse(err, -ELIBACC, "install the library %s (%s)", soname, dlerror());
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(RTLD_DEFAULT, functions[i].name);
        if (!address)
            return refuse(err, -ELIBBAD, "%s lacks %s", soname, functions[i].name);
        memcpy(functions[i].pointer, &address, sizeof address);
    }
    return 0;
}

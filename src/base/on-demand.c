#include "base/on-demand.h"

#include <dlfcn.h>

int on_demand_load(const char *soname, const OnDemandFunction *functions, Error *err) {
    /* Each name resolves as it would have if the library had been linked. */
    if (!dlopen(soname, RTLD_NOW | RTLD_GLOBAL))
        return refuse(err, -ELIBACC, "install the library %s (%s)", soname, dlerror());

    for (const OnDemandFunction *f = functions; f->name; f++) {
        void *address = dlsym(RTLD_DEFAULT, f->name);
        if (!address)
            return refuse(err, -ELIBBAD, "%s lacks %s", soname, f->name);
        memcpy(f->pointer, &address, sizeof address);
    }
    return 0;
}

#include "shared/seccomp/libseccomp.h"

#include "base/on-demand.h"

Libseccomp libseccomp;

int libseccomp_load(Error *err) {
#define X(name) { "seccomp_" #name, &libseccomp.name },
    static const OnDemandFunction functions[] = { LIBSECCOMP_FUNCTIONS(X){ 0 } };
#undef X
    return on_demand_load("libseccomp.so.2", functions, err);
}

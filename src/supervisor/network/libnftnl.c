#include "supervisor/network/libnftnl.h"

#include "base/on-demand.h"

Libnftnl libnftnl;

int libnftnl_load(Error *err) {
#define X(name) { "nftnl_" #name, &libnftnl.name },
    static const OnDemandFunction functions[] = { LIBNFTNL_FUNCTIONS(X){ 0 } };
#undef X
    return on_demand_load("libnftnl.so.11", functions, err);
}

#include "sandboxctl/libcurl.h"

#include "base/on-demand.h"

Libcurl libcurl;

int libcurl_load(Error *err) {
#define X(name) { "curl_" #name, &libcurl.name },
    static const OnDemandFunction functions[] = { LIBCURL_FUNCTIONS(X){ 0 } };
#undef X
    return on_demand_load("libcurl.so.4", functions, err);
}

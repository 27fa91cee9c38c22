#include "sandboxctl/libcurl.h"

#include "sandboxctl/loader.h"

Libcurl libcurl;

int libcurl_load(Error *err) {
#define X(name) { "curl_" #name, &libcurl.name },
    static const LoadedFunction functions[] = { LIBCURL_FUNCTIONS(X) };
#undef X
    return loader_load("libcurl.so.4", functions, ELEMENTS(functions), err);
}

#include "sandboxctl/libcurl.h"

#include "sandboxctl/loader.h"

Libcurl libcurl;

int libcurl_load(Error *err) {
#define X(name) { "curl_" #name, &libcurl.name },
    static const LoadedFunction functions[] = { LIBCURL_FUNCTIONS(X) };
#undef X
    static bool is_loaded;

    /* The first call comes before any thread is started, and later ones must not write what another reads. */
    int r = is_loaded ? 0 : loader_load("libcurl.so.4", functions, ELEMENTS(functions), err);
    if (r >= 0 && !is_loaded)
        is_loaded = true;
    return r;
}

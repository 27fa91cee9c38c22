/* Only --url and `attest` need libcurl, so it is loaded on first use. It brings some thirty other libraries
 * with it, and linking it would make `sandboxctl run -- true` take nearly half as long again
 * (docs/performance.md). */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

#define LIBCURL_FUNCTIONS(X) \
    X(easy_cleanup)          \
    X(easy_escape)           \
    X(easy_getinfo)          \
    X(easy_init)             \
    X(easy_perform)          \
    X(easy_setopt)           \
    X(easy_strerror)         \
    X(free)                  \
    X(slist_append)          \
    X(slist_free_all)

typedef struct Libcurl {
#define X(name) __typeof__(curl_##name) *name;
    LIBCURL_FUNCTIONS(X)
#undef X
} Libcurl;

/* These can be called once libcurl_load() has succeeded. */
extern Libcurl libcurl;

int libcurl_load(Error *err);

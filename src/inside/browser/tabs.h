/* Tracks the state of the browser's tabs from its events. Nothing here waits. Steps act on the newest tab
 * that is open. */
#pragma once

#include "inside/browser/devtools.h"
#include "shared/browser-steps/steps.h"

#define TABS_MAX 16
#define DIALOGS_MAX 16
#define PAGE_TEXT_MAX_BYTES (8 * KIB) /* for each URL, title or dialog message in a report */

typedef struct Id {
    char text[64];
} Id;

/* The answer to the request for a document. */
typedef struct Response {
    Id loader;
    uint64_t status; /* the HTTP status, or 0 if there is none */
    char error[64];  /* "net::ERR_..." */
} Response;

typedef struct Tab {
    Id session;
    Id frame; /* the main frame, whose id is also the tab's DevTools target id */
    bool crashed;

    /* The document that the tab shows now. */
    char *url;
    Response response;
    LoadState state;
    bool unreachable; /* the document is the browser's own error page */
    bool fresh;       /* the document arrived during the current step */

    /* The navigation to the next document. */
    uint64_t announced_usec; /* when the page announced it; 0 if it has not, or once it begins */
    bool navigating;
    Response next;
} Tab;

typedef struct Tabs {
    Devtools *devtools;
    Viewport viewport;
    Tab items[TABS_MAX];
    size_t count;
    bool accept_dialogs;
    Json *dialogs; /* the dialogs answered during the current step, or NULL */
} Tabs;

void tabs_done(Tabs *tabs);
/* The EventHandler for the browser's events. context is the Tabs. */
void tabs_handle_event(const char *session, const char *method, const Json *params, void *context);

void tabs_begin_step(Tabs *tabs, bool accept_dialogs);

/* These return NULL if there is no such tab. The pointer is valid until the next event is handled. */
Tab *tabs_current(Tabs *tabs);
Tab *tabs_find(Tabs *tabs, const char *session);

/* Returns an empty Id if json is not a string. */
Id id_from_json(const Json *json);
/* Returns a copy of a string that a page chose, cut to PAGE_TEXT_MAX_BYTES, or JSON null if json is not a
 * string. */
Json *page_text(const Json *json);

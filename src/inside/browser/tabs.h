/* What the browser's events say of its tabs. Nothing here waits. Steps act on the newest tab that is open. */
#pragma once

#include "inside/browser/devtools.h"
#include "shared/browser-steps/steps.h"

#define TABS_MAX 16
#define DIALOGS_MAX 16
#define PAGE_TEXT_MAX_BYTES (8 * KIB) /* of a URL, a title or a dialog's message in a report */

typedef struct Id {
    char text[64];
} Id;

/* The answer to the request for a document. */
typedef struct Response {
    Id loader;
    uint64_t status; /* 0: none */
    char error[64];  /* "net::ERR_..." */
} Response;

typedef struct Tab {
    Id session;
    Id frame; /* the main one, which has the target's id */
    bool crashed;

    /* The document on show. */
    char *url;
    Response response;
    LoadState state;
    bool unreachable; /* it is the browser's own error page */
    bool fresh;       /* it came during this step */

    /* The next one. */
    uint64_t announced_usec; /* when the page said that it will navigate, if that has not begun; else 0 */
    bool navigating;
    Response next;
} Tab;

typedef struct Tabs {
    Devtools *devtools;
    Viewport viewport;
    Tab items[TABS_MAX];
    size_t count;
    bool accept_dialogs;
    Json *dialogs; /* those answered since this was last taken, or NULL */
} Tabs;

void tabs_done(Tabs *tabs);
/* An EventHandler for a Tabs. */
void tabs_handle_event(const char *session, const char *method, const Json *params, void *context);

void tabs_begin_step(Tabs *tabs, bool accept_dialogs);

/* These give NULL if there is none. The pointer lasts until the next event. */
Tab *tabs_current(Tabs *tabs);
Tab *tabs_find(Tabs *tabs, const char *session);

/* Empty for anything but a string. */
Id id_from_json(const Json *json);
/* A copy of a string that a page chose, cut to PAGE_TEXT_MAX_BYTES; null for anything else. */
Json *page_text(const Json *json);

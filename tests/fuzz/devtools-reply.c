/* What the browser sends to the adapter: replies, and the events that drive the table of tabs. In the input a
 * newline stands for the NUL that ends a message, so that the seeds are text. */
/* Links: browser */
#include "base/alloc.h"
#include "fuzz.h"
#include "inside/browser/page.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    autofree char *stream = xmemdup0(data, size);
    autoptr(json) Json *result = NULL;
    Page page;
    Error err;

    for (size_t i = 0; i < size; i++)
        if (stream[i] == '\n')
            stream[i] = '\0';

    page_init(&page, (Viewport){ 800, 600 });
    devtools_ask(&page.devtools, NULL, "Page.navigate", NULL);
    if (devtools_feed(&page.devtools, stream, size / 2, &err) >= 0 &&
        devtools_feed(&page.devtools, stream + size / 2, size - size / 2, &err) >= 0)
        (void) devtools_take_result(&page.devtools, &result, &err);

    if (page.tabs.count > TABS_MAX || (page.tabs.dialogs && page.tabs.dialogs->count > DIALOGS_MAX))
        abort();
    page_done(&page);
    return 0;
}

#include "inside/browser/actions.h"
#include "support.h"

Test(url_patterns, one_star_stops_at_a_slash_and_two_do_not) {
    const char *url = "https://shop.test/orders/7?paid=1";

    cr_assert(url_matches(url, url));
    cr_assert(url_matches("**/orders/*", url));
    cr_assert(url_matches("https://*.test/**", url));
    cr_assert(url_matches("**paid=1**", url));
    cr_assert_not(url_matches("*/orders/*", url));
    cr_assert_not(url_matches("**/orders/7", url));
    cr_assert_not(url_matches("shop.test/**", url));
}

Test(url_patterns, many_stars_do_not_backtrack) {
    char pattern[301] = "", url[1001] = "";

    for (size_t i = 0; i < sizeof pattern - 1; i++)
        pattern[i] = i % 3 == 2 ? 'a' : '*';
    memset(url, 'a', sizeof url - 1);
    cr_assert(url_matches(pattern, url));
    url[sizeof url - 2] = 'b';
    cr_assert_not(url_matches(pattern, url));
}

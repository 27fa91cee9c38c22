#include "shared/cutover/rules.h"

#include "support.h"

static int load(const char *api_url, const char *repository, Error *err) {
    autodone(cutover_rules) CutoverRules rules = { 0 };
    autoptr(json) Json *document =
        test_json("{'version':1,'decision':'d','roles':['r'],'ciProvider':'p',"
                  "'ciChecks':['c'],'maxValidityDays':1,'github':{'workflow':'w'}}");

    json_set_string(json_get(document, "github"), "apiUrl", api_url);
    json_set_string(json_get(document, "github"), "repository", repository);
    autofree char *text = json_to_string(document, JSON_PRETTY);
    test_write(CUTOVER_RULES_FILE, text);
    return cutover_rules_load(test_dir(), &rules, err);
}

Test(rules, the_token_never_crosses_a_network_in_the_clear) {
    static const char *const refused[] = {
        "http://github.invalid",
        "http://127.0.0.1:1@github.invalid",
        "http://127.0.0.1:1.invalid",
        "http://127.0.0.1.invalid",
        "github.invalid",
        "https://github.invalid/",
        "https://github.invalid?",
    };
    Error err;

    cr_assert_eq(load("https://github.invalid/api/v3", "a/b", &err), 0);
    cr_assert_eq(load("http://127.0.0.1:8000", "a/b", &err), 0);
    for (size_t i = 0; i < ELEMENTS(refused); i++) {
        cr_assert_lt(load(refused[i], "a/b", &err), 0, "%s", refused[i]);
        assert_contains(err.message, "apiUrl");
    }
}

Test(rules, a_repository_is_an_owner_and_a_name) {
    static const char *const refused[] = { "a", "a/", "/b", "a/b/c", "a/b?c" };
    Error err;

    for (size_t i = 0; i < ELEMENTS(refused); i++) {
        cr_assert_lt(load("https://github.invalid", refused[i], &err), 0, "%s", refused[i]);
        assert_contains(err.message, "OWNER/NAME");
    }
}

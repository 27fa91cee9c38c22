#include "policy/runtime-fixture.h"

#include "base/fs.h"

Settings *fixture_settings(void) {
    static Settings settings;

    if (!settings.root)
        settings = (Settings){ .root = xasprintf("%s/state", test_dir()),
                               .runtime_dir = xasprintf("%s/sockets", test_dir()),
                               .config_dir = xasprintf("%s/config", test_dir()),
                               .policy_dir = xstrdup(SOURCE_DIR "/policy") };
    return &settings;
}

int fixture_load(const char *text, Policy **ret, Error *err) {
    autodone(buf) Buf json = { 0 };

    for (; *text; text++)
        if (*text == '@')
            buf_append_string(&json, test_dir());
        else
            buf_append(&json, *text == '\'' ? "\"" : text, 1);
    test_write("config/runtimes/mine.json", buf_string(&json));
    return policy_load(fixture_settings(), ret, err);
}

int fixture_resolve(const char *text, Layout *ret, Error *err) {
    autoptr(policy) Policy *policy = NULL;
    autodone(grant) Grant grant = { .limits = { .memory_max_bytes = 400 * MIB } };

    cr_assert_eq(fixture_load(text, &policy, err), 0, "%s", err->message);
    grant_add(&grant, policy, policy_runtime(policy, "mine"));
    return layout_resolve(&grant, fixture_settings(), ret, err);
}

const char *fixture_path(const char *path) {
    static char *whole;
    free(whole);
    return whole = xasprintf("%s/%s", test_dir(), path);
}

void fixture_link(const char *path, const char *target) {
    (void) unlinkat(test_dir_fd(), path, 0);
    cr_assert_eq(symlinkat(*target == '@' ? fixture_path(target + 2) : target, test_dir_fd(), path), 0);
}

void fixture_program(const char *path, const char *content) {
    test_write(path, content);
    cr_assert_eq(fchmodat(test_dir_fd(), path, 0755, 0), 0);
}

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

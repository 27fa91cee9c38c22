#include "shared/host/settings.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/envfile.h"
#include "base/fs.h"
#include "base/text.h"
#include "shared/host/slots.h"

#define DEFAULT_CONFIG_DIR "/etc/humanwork/sandbox"

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Returns the environment variable's value if it is set, and otherwise dir followed by rest. */
static char *path_setting(const char *name, const char *dir, const char *rest) {
    return variable(name) ? xstrdup(variable(name)) : xasprintf("%s%s", dir, rest);
}

static int load_numbers(Settings *s, Error *err) {
    const char *slots = variable("HUMANWORK_SANDBOX_SLOTS");
    if (slots && (parse_u64(slots, &s->slots) < 0 || s->slots < 1 || s->slots > SLOTS_MAX))
        return refuse(err, -EINVAL, "HUMANWORK_SANDBOX_SLOTS must be a number from 1 to %d", SLOTS_MAX);

    const char *sessions = variable("HUMANWORK_SANDBOX_SESSIONS");
    s->sessions = s->slots / 2;
    if (sessions && (parse_u64(sessions, &s->sessions) < 0 || s->sessions >= s->slots))
        return refuse(err, -EINVAL,
                      "HUMANWORK_SANDBOX_SESSIONS must be a number from 0 to %" PRIu64
                      ", which leaves one slot for other operations",
                      s->slots - 1);

    const char *endpoint = variable("HUMANWORK_SANDBOX_PROXY_ENDPOINT");
    if (endpoint && (*endpoint != ':' || parse_u64(endpoint + 1, &s->proxy_port) < 0 || s->proxy_port < 1 ||
                     s->proxy_port > UINT16_MAX))
        return refuse(err, -EINVAL, "HUMANWORK_SANDBOX_PROXY_ENDPOINT must be a port alone, such as :3128");
    return 0;
}

int settings_load(Settings *ret, Error *err) {
    Settings s = { .slots = SLOTS_DEFAULT };
    int r = load_numbers(&s, err);
    if (r < 0)
        return r;

    char self[4096] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return fail(err, -errno, "find the running program");

    s.running_dir = path_dirname(self);
    s.root = path_setting("HUMANWORK_SANDBOX_ROOT", "/var/lib/humanwork-sandbox", "");
    s.runtime_dir = path_setting("HUMANWORK_SANDBOX_RUNTIME_DIR", "/run/humanwork-sandbox", "");
    s.supervisor_socket =
        path_setting("HUMANWORK_SANDBOX_SUPERVISOR_SOCK", s.runtime_dir, "/supervisor.sock");
    s.registry_socket = path_setting("HUMANWORK_SANDBOX_REGISTRY_SOCK", s.runtime_dir, "/registry.sock");
    s.config_dir = path_setting("HUMANWORK_SANDBOX_CONFIG_DIR", DEFAULT_CONFIG_DIR, "");
    s.executable_dir = path_setting("HUMANWORK_SANDBOX_EXECUTABLE_DIR", s.running_dir, "");
    s.policy_dir = path_setting("HUMANWORK_SANDBOX_POLICY_DIR", s.executable_dir, "/../policy");
    s.bwrap = path_setting("HUMANWORK_SANDBOX_BWRAP", "/usr/bin/bwrap", "");
    *ret = s;
    return 0;
}

void settings_done(Settings *s) {
    free(s->root);
    free(s->runtime_dir);
    free(s->supervisor_socket);
    free(s->registry_socket);
    free(s->config_dir);
    free(s->running_dir);
    free(s->executable_dir);
    free(s->policy_dir);
    free(s->bwrap);
    *s = (Settings){ 0 };
}

char *settings_program(const Settings *settings, const char *name) {
    const char *own = streq(name, "sandbox-init")             ? variable("SANDBOX_INIT_BIN")
                      : streq(name, "browser-action-adapter") ? variable("HUMANWORK_BROWSER_ADAPTER_BIN")
                                                              : NULL;
    return own ? xstrdup(own) : xasprintf("%s/%s", settings->executable_dir, name);
}

int settings_import_host_env(Error *err) {
    autofree char *dir = path_setting("HUMANWORK_SANDBOX_CONFIG_DIR", DEFAULT_CONFIG_DIR, "");
    autofree char *path = xasprintf("%s/" HOST_ENV_FILE, dir);
    autodone(strv) Strv assignments = { 0 };

    int r = envfile_read(path, &assignments, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;

    /* The last assignment to a name counts, and setenv() here keeps the first, so go through them
     * backwards. */
    for (size_t i = assignments.count; i-- > 0;) {
        char *value = strchr(assignments.items[i], '=');
        *value++ = '\0';
        if (setenv(assignments.items[i], value, false) < 0)
            return fail(err, -errno, "set %s", assignments.items[i]);
    }
    return 0;
}

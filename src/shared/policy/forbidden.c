#include "shared/policy/forbidden.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/fs.h"

/* A runtime may not mount these paths, anything below them, or a folder above them. */
static const struct {
    const char *path;
    const char *why;
} sealed[] = {
    { "/home", "is part of a home folder; install it elsewhere, such as in /opt" },
    { "/root", "is part of a home folder; install it elsewhere, such as in /opt" },
    { "/run", "holds the host's sockets" },
    { "/var/run", "holds the host's sockets" },
    { "/proc", "shows the host's processes" },
    { "/sys", "shows the host's hardware" },
    { "/dev", "holds the host's devices" },
    { "/boot", "holds the host's kernel" },
    { "/var/log", "holds the host's logs" },
    { "/var/mail", "holds the host's mail" },
    { "/var/spool", "holds the host's mail" },
    { "/var/backups", "holds credentials" },
    { "/var/lib/containerd", "holds containers" },
    { "/var/lib/containers", "holds containers" },
    { "/var/lib/docker", "holds containers" },
    { "/var/lib/kubelet", "holds credentials" },
    { "/var/lib/cloud", "holds credentials" },
    { "/var/lib/humanwork-sandbox", "holds other runs" },
    { "/var/lib/humanwork-sandbox-registry", "holds credentials" },
    { "/var/lib/humanwork-sandbox-spool", "holds the records of other runs" },
    { "/etc/humanwork", "holds credentials" },
    { "/etc/credstore", "holds credentials" },
    { "/etc/credstore.encrypted", "holds credentials" },
    { "/etc/krb5.keytab", "holds credentials" },
    { "/etc/kubernetes", "holds credentials" },
    { "/etc/letsencrypt", "holds credentials" },
    { "/etc/ssh", "holds credentials" },
    { "/etc/ssl/private", "holds credentials" },
    { "/etc/pki/tls/private", "holds credentials" },
};

/* A runtime may mount files from these folders, but never a whole one. */
static const char *const broad[] = { "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin",
                                     "/bin",     "/sbin",     "/tmp",           "/var/tmp" };

static const char *const secret_names[] = {
    ".ssh",    ".aws",   ".azure", ".gcloud",          ".gnupg",      ".kube",
    ".docker", ".netrc", ".git",   ".git-credentials", "docker.sock",
};

static bool paths_overlap(const char *a, const char *b) {
    return path_below(a, b) || path_below(b, a);
}

static bool has_secret_part(const char *path) {
    autofree char *parts = xasprintf("%s/", path);
    for (size_t i = 0; i < ELEMENTS(secret_names); i++) {
        autofree char *part = xasprintf("/%s/", secret_names[i]);
        if (strstr(parts, part))
            return true;
    }
    return fnmatch("/etc/*shadow*", path, FNM_PATHNAME) == 0 || startswith(path, "/etc/sudoers");
}

const char *folder_secret(const char *folder) {
    for (size_t i = 0; i < ELEMENTS(secret_names); i++) {
        autofree char *path = xasprintf("%s/%s", folder, secret_names[i]);
        if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return secret_names[i];
    }
    return NULL;
}

bool path_is_taken(const char *path) {
    static const char *const taken[] = {
        "/workspace", "/sandbox",   "/runtime",           "/home", "/dev", "/etc/passwd",
        "/etc/group", "/etc/hosts", "/etc/nsswitch.conf",
    };
    for (size_t i = 0; i < ELEMENTS(taken); i++)
        if (paths_overlap(path, taken[i]))
            return true;
    return false;
}

const char *mount_fault(const char *path, const Settings *settings) {
    for (size_t i = 0; i < ELEMENTS(broad); i++)
        if (path_below(broad[i], path))
            return "is too broad; name the files that are needed";
    for (size_t i = 0; i < ELEMENTS(sealed); i++)
        if (paths_overlap(path, sealed[i].path))
            return sealed[i].why;
    if (has_secret_part(path))
        return "holds credentials";
    if (settings && (paths_overlap(path, settings->root) || paths_overlap(path, settings->runtime_dir) ||
                     paths_overlap(path, settings->config_dir)))
        return "holds the supervisor's own state";
    return path_is_taken(path) ? "would cover a part of the sandbox itself" : NULL;
}

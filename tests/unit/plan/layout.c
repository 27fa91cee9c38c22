#include "shared/plan/layout.h"

#include "base/fs.h"
#include "policy/runtime-fixture.h"
#include "shared/policy/forbidden.h"

static int fixture_resolve(const char *text, Layout *ret, Error *err) {
    autoptr(policy) Policy *policy = NULL;
    autodone(grant) Grant grant = { .limits = { .memory_max_bytes = 400 * MIB } };

    cr_assert_eq(fixture_load(text, &policy, err), 0, "%s", err->message);
    grant_add(&grant, policy, policy_runtime(policy, "mine"));
    return layout_resolve(&grant, fixture_settings(), ret, err);
}

/* Returns the absolute path of a file below test_dir(). The string lasts until the next call. */
static const char *fixture_path(const char *path) {
    static char *whole;
    free(whole);
    return whole = xasprintf("%s/%s", test_dir(), path);
}

/* A target that starts with "@/" lies below test_dir(). */
static void fixture_link(const char *path, const char *target) {
    (void) unlinkat(test_dir_fd(), path, 0);
    cr_assert_eq(symlinkat(*target == '@' ? fixture_path(target + 2) : target, test_dir_fd(), path), 0);
}

static void fixture_program(const char *path, const char *content) {
    test_write(path, content);
    cr_assert_eq(fchmodat(test_dir_fd(), path, 0755, 0), 0);
}

/* These lists repeat those of forbidden.c on purpose, so that a test fails if a row is lost there. */
static const char *const sealed[] = {
    "/home",
    "/root",
    "/run",
    "/var/run",
    "/proc",
    "/sys",
    "/dev",
    "/boot",
    "/var/log",
    "/var/mail",
    "/var/spool",
    "/var/backups",
    "/var/lib/containerd",
    "/var/lib/containers",
    "/var/lib/docker",
    "/var/lib/kubelet",
    "/var/lib/cloud",
    "/var/lib/humanwork-sandbox",
    "/var/lib/humanwork-sandbox-registry",
    "/var/lib/humanwork-sandbox-spool",
    "/etc/humanwork",
    "/etc/credstore",
    "/etc/credstore.encrypted",
    "/etc/krb5.keytab",
    "/etc/kubernetes",
    "/etc/letsencrypt",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/shadow",
    "/etc/gshadow-",
    "/etc/sudoers",
    "/etc/sudoers.d",
    "/workspace",
    "/sandbox",
    "/runtime",
    "/etc/passwd",
    "/etc/group",
    "/etc/hosts",
    "/etc/nsswitch.conf",
};
static const char *const too_broad[] = {
    "/usr", "/usr/bin", "/usr/sbin", "/usr/local", "/usr/local/bin", "/usr/local/sbin", "/bin", "/sbin",
    "/tmp", "/var",     "/var/tmp",  "/var/lib",   "/etc",           "/etc/ssl",
};
static const char *const secrets[] = {
    ".ssh",    ".aws",   ".azure", ".gcloud",          ".gnupg",      ".kube",
    ".docker", ".netrc", ".git",   ".git-credentials", "docker.sock",
};

static void assert_refused(const char *text, const char *cause) {
    autodone(layout) Layout layout = { 0 };
    Error err = { "" };

    cr_assert_eq(fixture_resolve(text, &layout, &err), -EINVAL, "%s (%s)", text, cause);
    assert_contains(err.message, "runtimes/mine.json:1: ");
    assert_contains(err.message, cause);
}

static void assert_forbidden(const char *path) {
    const char *fault = mount_fault(path, fixture_settings());
    autofree char *mounted = xasprintf("{'mounts': ['%s']}", path),
                  *helper = xasprintf("{'helpers': ['%s/.']}", path);

    cr_assert_not_null(fault, "%s", path);
    assert_refused(mounted, fault);
    assert_refused(helper, fault);

    /* The path is also refused at the end of a chain of links, if it exists on this host. */
    fixture_link("last", path);
    fixture_link("first", "last");
    if (access(path, F_OK) == 0) {
        assert_refused("{'mounts': ['@/first']}", "leads to");
        assert_refused("{'mounts': ['@/fir*']}", "leads to");
    }
}

Test(layout, forbidden_places) {
    for (size_t i = 0; i < ELEMENTS(sealed); i++) {
        autofree char *inner = xasprintf("%s/part", sealed[i]);
        assert_forbidden(sealed[i]);
        if (!strstr(sealed[i], "shadow"))
            assert_forbidden(inner);
    }
    for (size_t i = 0; i < ELEMENTS(too_broad); i++)
        assert_forbidden(too_broad[i]);

    fixture_link("top", "/");
    assert_refused("{'mounts': ['@/top']}", "leads to /, which is too broad");
    assert_refused("{'mounts': ['@/top/proc/cpuinfo']}", "leads to /proc/cpuinfo");
}

Test(layout, secrets_by_name_and_at_the_top_of_a_folder) {
    for (size_t i = 0; i < ELEMENTS(secrets); i++) {
        autofree char *file = xasprintf("app%zu/%s/key", i, secrets[i]), *path = xstrdup(fixture_path(file));
        autofree char *parent = xasprintf("{'mounts': ['@/app%zu']}", i);

        test_write(file, "");
        assert_forbidden(path);
        assert_refused(parent, secrets[i]);
    }
}

Test(layout, own_state_also_where_a_link_names_it) {
    test_write("disk/state/runs/a", "");
    test_write("sockets/a", "");
    fixture_link("state", "disk/state");
    assert_refused("{'mounts': ['@/disk/state/runs']}", "own state");
    assert_refused("{'mounts': ['@/disk']}", "own state");
    assert_refused("{'mounts': ['@/sockets/a']}", "own state");
    assert_refused("{'mounts': ['@/config/runtimes']}", "own state");
}

Test(layout, look_alikes_are_permitted) {
    static const char *const paths[] = { "/homework", "/usr/bin/env", "/etc/ssl/certs", "/opt/.gitignore",
                                         "/var/lib/dpkg" };
    for (size_t i = 0; i < ELEMENTS(paths); i++)
        cr_assert_null(mount_fault(paths[i], fixture_settings()), "%s", paths[i]);
}

Test(layout, unusable_targets) {
    test_write("app/data", "");
    fixture_link("innocent", "/bin/sh");
    fixture_link("loop", "loop");
    cr_assert_eq(mkfifoat(test_dir_fd(), "fifo", 0666), 0);

    assert_refused("{'entryPoints': {'a': '@/innocent'}}", "is a shell");
    assert_refused("{'entryPoints': {'a': '@/app'}}", "not a regular file");
    assert_refused("{'entryPoints': {'a': '@/app/data'}}", "not executable");
    assert_refused("{'mounts': ['@/fifo']}", "not a regular file");
    assert_refused("{'mounts': ['@/loop']}", strerror(ELOOP));
}

static const char *link_target(const Layout *layout, const char *path) {
    for (size_t i = 0; i < layout->link_count; i++)
        if (streq(layout->links[i].path, path))
            return layout->links[i].target;
    return "";
}

Test(layout, every_link_on_the_way_comes_along) {
    autodone(layout) Layout layout = { 0 };
    Error err = { "" };

    fixture_program("v2/tool", "");
    fixture_link("current", "v2");
    fixture_link("alternative", "@/current/../v2/tool");
    cr_assert_eq(
        fixture_resolve("{'entryPoints': {'a': '@/alternative', 'b': '@/none'}, 'mounts': ['@/none*']}",
                        &layout, &err),
        0);

    cr_assert_str_eq(link_target(&layout, "/sandbox/bin/a"), fixture_path("alternative"));
    cr_assert_str_eq(link_target(&layout, fixture_path("current")), "v2");
    cr_assert_eq(layout.link_count, 3);
    cr_assert_eq(layout.mount_count + layout.program_count, 1);
    cr_assert(layout_has_entry_point(&layout, "/sandbox/bin/a"));
    cr_assert_not(layout_has_entry_point(&layout, "/sandbox/bin/b"));
}

Test(layout, a_wildcard_gives_the_highest_version) {
    autodone(layout) Layout layout = { 0 };
    Error err = { "" };

    fixture_program("tool3.9", "");
    fixture_program("tool3.11", "");
    cr_assert_eq(fixture_resolve("{'entryPoints': {'a': '@/tool3.*'}}", &layout, &err), 0);
    cr_assert_str_eq(link_target(&layout, "/sandbox/bin/a"), fixture_path("tool3.11"));
}

Test(layout, only_small_programs_are_copied) {
    autodone(layout) Layout layout = { 0 };
    Error err = { "" };

    cr_assert_eq(fixture_resolve("{'helpers': ['/usr/bin/env', '/bin/bash'], 'mounts': ['/usr/bin/tty']}",
                                 &layout, &err),
                 0);
    cr_assert_eq(layout.program_count, 1);
    cr_assert_str_eq(layout.programs[0].name, "/usr/bin/env");
    cr_assert_eq(layout.mount_count, 2);
    cr_assert(layout.mounts[0].executable && !layout.mounts[1].executable);
}

Test(layout, a_wrapper_quotes_its_words) {
    autodone(layout) Layout layout = { 0 };
    Error err = { "" };

    cr_assert_eq(
        fixture_resolve(
            "{'entryPoints': {'a': {'path': '/usr/bin/env', 'arguments': ['-m${heapMiB}', '\\u0027; $x']}}}",
            &layout, &err),
        0);
    cr_assert_str_eq(layout.programs[0].path, "/sandbox/bin/a");
    cr_assert_str_eq(layout.programs[0].script,
                     "#!/bin/sh\nexec '/usr/bin/env' '-m300' ''\\''; $x' \"$@\"\n");
}

#include "sandboxctl/runtimes/draft.h"

#include <glob.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "sandboxctl/runtimes/libraries.h"
#include "shared/plan/layout.h"
#include "shared/policy/forbidden.h"
#include "shared/policy/runtime.h"
#include "shared/protocol/names.h"

/* These two are the kernel's limits on the length of a #! line and on a chain of interpreters. */
#define SCRIPT_LINE_MAX 256
#define INTERPRETERS_MAX 5
#define SANDBOX_PATH ENTRY_POINT_DIR ":/usr/bin:/bin"

typedef struct RuntimeDraft {
    const Policy *policy;
    const Settings *settings;
    const char *name;
    Strv uses, helpers, mounts;
    Strv path_dirs; /* folders to put at the front of the sandbox's PATH */
    char *venv;
    bool uses_shell;
    Error *err;
} RuntimeDraft;

static void draft_done(RuntimeDraft *d) {
    strv_done(&d->uses);
    strv_done(&d->helpers);
    strv_done(&d->mounts);
    strv_done(&d->path_dirs);
    free(d->venv);
}

static bool is_same_file(const char *a, const char *b) {
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static void use(RuntimeDraft *d, const char *runtime) {
    if (!streq(runtime, d->name) && policy_runtime(d->policy, runtime))
        strv_add_unique(&d->uses, runtime);
}

/* If an existing runtime has this program as an entry point, the draft uses that runtime, which lists more of
 * the program's needs than reading it could reveal. */
static bool use_runtime_of(RuntimeDraft *d, const char *program) {
    for (const Runtime *r = d->policy->runtimes; r < d->policy->runtimes + d->policy->runtime_count; r++)
        JSON_FOREACH (entry, r->entry_points) {
            EntryPoint e = entry_point_of(entry);
            if (!e.is_wrapper && !streq(r->name, d->name) && is_same_file(e.path, program)) {
                use(d, r->name);
                return true;
            }
        }
    return false;
}

/* Adds the folders that match a pattern. The pattern is a guess, so a folder that may not be mounted is
 * skipped silently. */
static void add_folders(RuntimeDraft *d, Strv *list, const char *pattern) {
    glob_t found = { 0 };
    struct stat st;

    (void) glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        if (stat(path, &st) == 0 && S_ISDIR(st.st_mode) && !mount_fault(path, d->settings) &&
            !folder_secret(path))
            strv_add_unique(list, path);
    }
    globfree(&found);
}

/* Returns PREFIX for a program at PREFIX/bin/NAME or PREFIX/sbin/NAME, and NULL for any other. */
static char *prefix_of(const char *program) {
    autofree char *dir = path_dirname(program);
    return streq(path_basename(dir), "bin") || streq(path_basename(dir), "sbin") ? path_dirname(dir) : NULL;
}

/* A program's headers do not show the plugins and data that it loads later, so add the folders in which
 * packages usually put those. */
static void add_usual_folders(RuntimeDraft *d, const char *program) {
    autofree char *real = realpath(program, NULL), *prefix = real ? prefix_of(real) : NULL;
    if (!prefix)
        return;

    /* Many packages share a prefix such as /usr. There, take only the folders that are named after the
     * program, with or without a version. */
    bool is_top = streq(prefix, "/"),
         is_shared = is_top || streq(prefix, "/usr") || streq(prefix, "/usr/local");
    const char *name = path_basename(real);
    int stem = (int) strlen(name);
    while (stem > 1 && strchr("-.0123456789", name[stem - 1]))
        stem--;
    autofree char *own = is_shared ? xasprintf("/%.*s{,[0-9]*,-[0-9]*}", stem, name) : xstrdup("");
    autofree char *code = xasprintf("%s/{lib,lib64,libexec}%s", is_top ? "" : prefix, own);
    autofree char *data = xasprintf("%s/{share,conf}%s", is_top ? "" : prefix, own);

    add_folders(d, &d->helpers, code);
    add_folders(d, &d->mounts, data);
}

/* Whether the runtime "system" already provides this library. It does not if the library is a link that leads
 * out of the system's library folder, as BLAS does through /etc/alternatives. */
static bool is_system_library(const char *path) {
    autofree char *real = realpath(path, NULL);
    char target[PATH_MAX] = "";

    (void) !readlink(path, target, sizeof target - 1);
    return (path_below(path, "/usr/lib/" MULTIARCH) || path_below(path, "/lib/" MULTIARCH)) && real &&
           (path_below(real, "/usr/lib/" MULTIARCH) || path_below(real, "/lib/" MULTIARCH)) &&
           !path_below(target, "/etc");
}

static int add_libraries(RuntimeDraft *d, const char *program) {
    autodone(libraries) Libraries libraries = { 0 };

    int r = libraries_find(program, &libraries, d->err);
    if (r < 0)
        return r;
    if (libraries.loader && access(libraries.loader, F_OK) < 0)
        return fail(d->err, -errno, "%s needs the loader %s", program, libraries.loader);
    if (libraries.loader)
        strv_add_unique(&d->helpers, libraries.loader);
    STRV_FOREACH (library, &libraries.paths)
        if (!is_system_library(library))
            strv_add_unique(&d->mounts, library);
    return 0;
}

static bool is_venv(const char *folder) {
    autofree char *config = xasprintf("%s/pyvenv.cfg", folder);
    return access(config, F_OK) == 0;
}

/* Gives the folder of the Python from which a virtual environment was made. */
static int venv_home(const char *venv, char **ret, Error *err) {
    autofree char *config = xasprintf("%s/pyvenv.cfg", venv);
    autodone(buf) Buf text = { .limit = MIB };

    int r = file_read_at(AT_FDCWD, config, &text);
    if (r < 0)
        return fail(err, r, "read %s", config);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\r\n"));) {
        const char *value = startswith(line + strspn(line, " \t"), "home");
        if (value && *(value += strspn(value, " \t=")) == '/') {
            *ret = xstrdup(value);
            return 0;
        }
    }
    return refuse(err, -EINVAL, "%s has no line \"home = /...\"", config);
}

static int add_venv(RuntimeDraft *d, const char *venv) {
    autofree char *home = NULL, *python = xasprintf("%s/bin/python", venv), *bin = path_dirname(python);

    if (d->venv)
        return 0;
    int r = venv_home(venv, &home, d->err);
    if (r >= 0)
        r = add_libraries(d, python);
    if (r < 0)
        return r;

    d->venv = xstrdup(venv);
    strv_add_unique(&d->path_dirs, bin);
    strv_add_unique(&d->helpers, venv);
    strv_add_unique(&d->helpers, python); /* for the links that lead out of the environment */
    use(d, "python3");

    autofree char *base = path_dirname(home);
    strv_addf(&d->mounts, "%s/lib/python3*", streq(base, "/") ? "/usr" : base);
    return 0;
}

/* Finds a program as `env NAME` would. /usr/bin and /bin, which are on the sandbox's PATH, are searched
 * before the user's own PATH. */
static char *find_on_path(RuntimeDraft *d, const char *name) {
    const char *own = getenv("PATH");
    autofree char *list = xasprintf("/usr/bin:/bin:%s", own ? own : "");

    for (char *rest = list, *dir; (dir = strsep(&rest, ":"));) {
        autofree char *path = xasprintf("%s/%s", dir, name);
        if (*dir != '/' || access(path, X_OK) < 0)
            continue;
        if (!streq(dir, "/usr/bin") && !streq(dir, "/bin"))
            strv_add_unique(&d->path_dirs, dir);
        return move_ptr(&path);
    }
    return NULL;
}

/* Finds the program that the rest of a `#!/usr/bin/env` line names, after any options and assignments. */
static int find_env_program(RuntimeDraft *d, const char *script, char **words, char **ret) {
    const char *word;
    while ((word = strtok_r(NULL, " \t", words)) && (*word == '-' || strchr(word, '=')))
        continue;
    if (!word)
        return refuse(d->err, -ENOEXEC, "%s:1: env is given no program", script);

    autofree char *in_venv = d->venv ? xasprintf("%s/bin/%s", d->venv, word) : NULL;
    *ret = *word == '/'                            ? xstrdup(word)
           : in_venv && access(in_venv, X_OK) == 0 ? move_ptr(&in_venv)
                                                   : find_on_path(d, word);
    return *ret ? 0 : refuse(d->err, -ENOENT, "%s:1: the interpreter %s is not on PATH", script, word);
}

/* Finds a script's interpreter. Leaves *ret alone if the file is not a script. */
static int find_interpreter(RuntimeDraft *d, const char *path, char **ret) {
    char line[SCRIPT_LINE_MAX + 1] = "";
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0 || read(fd, line, SCRIPT_LINE_MAX) < 0)
        return fail(d->err, -errno, "read %s", path);
    line[strcspn(line, "\n")] = '\0';
    if (startswith(line, "\xef\xbb\xbf#!"))
        return refuse(d->err, -ENOEXEC, "%s:1: Linux cannot start a script with a byte order mark", path);
    if (!startswith(line, "#!"))
        return 0;
    if (strchr(line, '\r'))
        return refuse(d->err, -ENOEXEC, "%s:1: Linux cannot start a script with CRLF line ends", path);

    char *words, *first = strtok_r(line + 2, " \t", &words);
    if (!first || *first != '/')
        return refuse(d->err, -ENOEXEC, "%s:1: #! needs an absolute path", path);
    if (access(first, X_OK) < 0)
        return fail(d->err, -errno, "%s:1: the interpreter %s", path, first);
    strv_add_unique(&d->helpers, first);
    if (streq(path_basename(first), "env"))
        return find_env_program(d, path, &words, ret);
    *ret = xstrdup(first);
    return 0;
}

/* Adds what one program needs. For a script it also gives the interpreter, whose needs the caller adds
 * next. */
static int add_needs(RuntimeDraft *d, const char *program, char **ret_interpreter) {
    autofree char *real = realpath(program, NULL), *prefix = prefix_of(program);
    autofree char *real_prefix = real ? prefix_of(real) : NULL;

    /* Look at the resolved path too, because tools such as pipx link to a virtual environment's scripts from
     * elsewhere. */
    const char *venv = prefix && is_venv(prefix)             ? prefix
                       : real_prefix && is_venv(real_prefix) ? real_prefix
                                                             : NULL;
    int r = venv ? add_venv(d, venv) : 0;
    if (r < 0 || use_runtime_of(d, program))
        return r;
    d->uses_shell = is_shell_name(path_basename(program));
    if (d->uses_shell)
        use(d, "coreutils");
    else if (!venv)
        add_usual_folders(d, program);

    r = find_interpreter(d, program, ret_interpreter);
    return r < 0 || *ret_interpreter ? r : add_libraries(d, program);
}

static int add_program(RuntimeDraft *d, const char *path) {
    autofree char *program = xstrdup(path);

    for (unsigned depth = 0; depth < INTERPRETERS_MAX; depth++) {
        char *interpreter = NULL;
        int r = add_needs(d, program, &interpreter);
        if (r < 0 || !interpreter)
            return r;
        strv_add_unique(&d->helpers, interpreter);
        free(program);
        program = interpreter;
    }
    return refuse(d->err, -ELOOP, "%s leads through too many interpreters", path);
}

static void set_list(Json *document, const char *key, const Strv *list) {
    if (list->count > 0)
        json_set(document, key, json_new_strv(list));
}

static void set_environment(RuntimeDraft *d, Json *document) {
    if (d->path_dirs.count == 0)
        return;

    autofree char *dirs = strv_join(&d->path_dirs, ":");
    Json *environment = json_set_object(document, "environment");
    json_set(environment, "PATH", json_new_printf("%s:" SANDBOX_PATH, dirs));
    if (d->venv)
        json_set_string(environment, "VIRTUAL_ENV", d->venv);
}

static Json *describe(RuntimeDraft *d, const char *program) {
    Json *document = json_new_object(), *entry = json_new_string(program);
    bool is_python = d->venv && startswith(path_basename(program), "python");

    /* The object form makes the entry point a wrapper, which starts the program by its real path. Python
     * needs that path to find its virtual environment, and many programs use it to find their files or to
     * decide what to do. */
    if (d->venv || d->uses_shell || !streq(d->name, path_basename(program))) {
        Json *path = entry;
        json_set(entry = json_new_object(), "path", path);
    }

    json_set_u64(document, "version", RUNTIME_FORMAT_VERSION);
    json_set(document, "description",
             is_python ? json_new_string("A Python virtual environment")
                       : json_new_printf("The program %.60s", path_basename(program)));
    json_set(json_set_object(document, "entryPoints"), d->name, entry);
    set_list(document, "uses", &d->uses);
    set_list(document, "helpers", &d->helpers);
    set_list(document, "mounts", &d->mounts);
    set_environment(d, document);
    if (is_python) {
        autodone(strv) Strv check = { 0 };
        strv_add_all(&check, d->name, "-c", "import sys; assert sys.prefix != sys.base_prefix");
        set_list(document, "check", &check);
    }
    return document;
}

/* Checks the draft as a supervisor would. This happens before the file is written, because a runtime that
 * does not load stops every operation. */
static int validate(const RuntimeDraft *d, Json *document) {
    const Runtime *owner = policy_runtime_of(d->policy, d->name);
    if (owner && !streq(owner->name, d->name))
        return refuse(d->err, -EEXIST, "%s is an entry point of the runtime %s already; choose another name",
                      d->name, owner->name);

    PolicyFile file = { "the draft", .document = document };
    Runtime runtime = { .file = &file };
    const Runtime *only = &runtime;
    autodone(layout) Layout layout = { 0 };

    int r = runtime_read(document, &runtime, d->err);
    if (r < 0)
        return r;
    r = layout_resolve(&(Grant){ .runtimes = &only, .runtime_count = 1 }, d->settings, &layout, d->err);

    /* Drop the file name, line and field from the message, because the user has no file to look them up
     * in. */
    const char *cause = r < 0 ? strstr(d->err->message, ": /") : NULL;
    if (cause)
        memmove(d->err->message, cause + 2, strlen(cause + 2) + 1);
    return r;
}

static int check_program(const char *path, Error *err) {
    struct stat st;

    if (!utf8_is_valid(path, strlen(path)) || strpbrk(path, "*?") || strstr(path, "${"))
        return refuse(err, -EINVAL, "a runtime's paths are UTF-8, and cannot hold a literal *, ? or ${");
    if (stat(path, &st) < 0)
        return fail(err, -errno, "find %s", path);
    if (!S_ISREG(st.st_mode))
        return refuse(err, -EINVAL, "%s is neither a program nor a Python virtual environment", path);
    if (!(st.st_mode & 0111))
        return refuse(err, -EACCES, "%s is not executable; see chmod +x", path);
    return 0;
}

int runtime_draft(const Policy *policy, const Settings *settings, const char *name, const char *path,
                  char **ret_text, Error *err) {
    autodone(draft) RuntimeDraft d = { policy, settings, name, .err = err };
    autofree char *program = xasprintf("%s%s", path, is_venv(path) ? "/bin/python" : "");

    if (!program_name_is_valid(name) || *name == '.')
        return refuse(err, -EINVAL,
                      "a runtime's name holds only letters, digits and _ . + -, and no first dot");
    use(&d, "scripts");
    use(&d, "tls");
    int r = check_program(program, err);
    if (r >= 0)
        r = add_program(&d, program);
    if (r < 0)
        return r;

    autoptr(json) Json *document = describe(&d, program);
    r = validate(&d, document);
    if (r < 0)
        return r;

    autodone(buf) Buf text = { 0 };
    json_format(document, JSON_PRETTY, &text);
    buf_append_string(&text, "\n");
    *ret_text = buf_steal(&text);
    return 0;
}

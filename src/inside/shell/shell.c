/* capability-shell is the sandbox's second process. It waits, fully confined, for the one job that
 * sandbox-init passes on, and gives it to the handler that the job names. Despite its name, it interprets no
 * command line. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fd-passing.h"
#include "base/rlimit.h"
#include "inside/shell/handlers.h"
#include "shared/sandbox-wire/wire.h"

static const struct {
    const char *name;
    int (*handle)(const Job *job);
    size_t min_arguments;
} handlers[] = {
    { HANDLER_NAME_READ, handle_artifact_read, 2 },     { HANDLER_NAME_WRITE, handle_artifact_write, 2 },
    { HANDLER_NAME_BROWSER, handle_browser_action, 1 }, { HANDLER_NAME_ARCHIVER, handle_archiver, 1 },
    { HANDLER_NAME_EXEC, handle_exec_argv, 1 },
};

static _Noreturn void give_up(int report_fd, const char *what) {
    dprintf(report_fd, "capability-shell: %s: %s\n", what, strerror(errno));
    _exit(HANDLER_BROKEN);
}

/* Returns the handler's name. The job's memory is never freed, since this process runs only one. */
static const char *job_read(int text_fd, int report_fd, Job *ret) {
    struct stat st;
    char *text = fstat(text_fd, &st) < 0
                     ? MAP_FAILED
                     : mmap(NULL, (size_t) st.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, text_fd, 0);
    if (text == MAP_FAILED)
        give_up(report_fd, "read the job");

    size_t count = 0;
    for (off_t i = 0; i < st.st_size; i++)
        count += text[i] == '\0';
    char **strings = calloc(count + 2, sizeof *strings);
    if (!strings || count < 3)
        give_up(report_fd, "read the job");
    for (size_t i = 0; i < count; text += strlen(text) + 1)
        strings[i++] = text;

    size_t argument_count = min_u64(strtoull(strings[2], NULL, 10), count - 3);
    char **arguments = strings + 3, **environment = arguments + argument_count + 1;
    memmove(environment, environment - 1, (count - 3 - argument_count) * sizeof *strings);
    arguments[argument_count] = NULL;

    *ret = (Job){ strings[1], arguments, environment, argument_count };
    return strings[0];
}

int main(void) {
    Message go;
    PassedFds passed = { .count = 0 };
    int no_error = 0;

    if (send_with_fds(FD_LIFELINE, &no_error, sizeof no_error, NULL, 0) < 0)
        give_up(STDERR_FILENO, "reach sandbox-init");
    if (receive_with_fds(FD_LIFELINE, &go, sizeof go, 0, &passed, NULL) != sizeof go ||
        passed.count < JOB_STDIN)
        return HANDLER_BROKEN;

    Job job;
    int report_fd = passed.fds[JOB_REPORT];
    const char *name = job_read(passed.fds[JOB_TEXT], report_fd, &job);
    if (passed.count == JOB_STDIN)
        passed.fds[passed.count++] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (dup2(passed.fds[JOB_STDIN], STDIN_FILENO) < 0 || dup2(report_fd, FD_REPORT) < 0 ||
        (passed.count > JOB_STDOUT && dup2(passed.fds[JOB_STDOUT], STDOUT_FILENO) < 0))
        give_up(report_fd, "take the job's descriptors");
    passed_fds_done(&passed);

    /* The kernel counts tasks for each user namespace, so this limit must be set from inside the sandbox. */
    if (go.tasks_max > 0 && setrlimit(RLIMIT_NPROC, &(struct rlimit){ go.tasks_max, go.tasks_max }) < 0)
        give_up(FD_REPORT, "limit tasks");
    /* This limit is set here so that sandbox-init keeps a higher one. The kernel counts the descriptors that
     * our whole host user has in flight against each sender's own limit. With an equal limit, one sandbox
     * could keep every sandbox-init from passing descriptors. */
    if (rlimit_set(RLIMIT_NOFILE, go.open_files_max) < 0)
        give_up(FD_REPORT, "limit open files");

    for (size_t i = 0; i < ELEMENTS(handlers); i++)
        if (streq(handlers[i].name, name) && job.argument_count >= handlers[i].min_arguments)
            return handlers[i].handle(&job);
    errno = ENOSYS;
    give_up(FD_REPORT, name);
}

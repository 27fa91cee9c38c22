/* capability-shell is the sandbox's second process. It waits, fully confined, for the one job that
 * sandbox-init passes on, and gives it to the handler that the job names. Despite its name, it interprets no
 * command line. In a session each lane has a shell, which may stay for the lane's next step. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/fd-passing.h"
#include "base/rlimit.h"
#include "inside/shell/handlers.h"
#include "inside/shell/terminal.h"
#include "shared/sandbox-wire/steps.h"

static const struct {
    const char *name;
    int (*handle)(const Job *job);
    size_t min_arguments;
} handlers[] = {
    { HANDLER_NAME_READ, handle_artifact_read, 2 },     { HANDLER_NAME_WRITE, handle_artifact_write, 2 },
    { HANDLER_NAME_BROWSER, handle_browser_action, 1 }, { HANDLER_NAME_ARCHIVER, handle_archiver, 1 },
    { HANDLER_NAME_EXEC, handle_exec_argv, 1 },         { HANDLER_NAME_READ_LIVE, handle_live_read, 4 },
    { HANDLER_NAME_WRITE_LIVE, handle_live_write, 3 },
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

/* passed has the job's descriptors, of which only the first two are required. Returns a HANDLER_* status. */
static int run_job(PassedFds *passed, uint64_t tasks_max, uint64_t open_files_max) {
    Job job;
    int report_fd = passed->fds[JOB_REPORT];
    const char *name = job_read(passed->fds[JOB_TEXT], report_fd, &job);

    if (passed->count == JOB_STDIN)
        passed->fds[passed->count++] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    for (size_t i = JOB_STDIN; i < passed->count; i++)
        if (dup2(passed->fds[i], (int) (i - JOB_STDIN)) < 0)
            give_up(report_fd, "take the job's descriptors");
    if (dup2(report_fd, FD_REPORT) < 0)
        give_up(report_fd, "take the job's descriptors");
    passed_fds_done(passed);

    /* The kernel counts tasks for each user namespace, so this limit must be set from inside the sandbox. */
    if (tasks_max > 0 && setrlimit(RLIMIT_NPROC, &(struct rlimit){ tasks_max, tasks_max }) < 0)
        give_up(FD_REPORT, "limit tasks");
    /* This limit is set here so that sandbox-init keeps a higher one. The kernel counts the descriptors that
     * our whole host user has in flight against each sender's own limit. With an equal limit, one sandbox
     * could keep every sandbox-init from passing descriptors. */
    if (rlimit_set(RLIMIT_NOFILE, open_files_max) < 0)
        give_up(FD_REPORT, "limit open files");

    for (size_t i = 0; i < ELEMENTS(handlers); i++)
        if (streq(handlers[i].name, name) && job.argument_count >= handlers[i].min_arguments)
            return handlers[i].handle(&job);
    errno = ENOSYS;
    give_up(FD_REPORT, name);
}

static int serve_job(void) {
    PassedFds passed = { .count = 0 };
    int no_error = 0;
    Message go;

    if (send_with_fds(FD_LIFELINE, &no_error, sizeof no_error, NULL, 0) < 0)
        give_up(STDERR_FILENO, "reach sandbox-init");
    if (receive_with_fds(FD_LIFELINE, &go, sizeof go, 0, &passed, NULL) != sizeof go ||
        passed.count < JOB_STDIN)
        return HANDLER_BROKEN;
    return run_job(&passed, go.tasks_max, go.open_files_max);
}

/* Makes a copy of this process that is a child of sandbox-init. Returns true in the process that is to run
 * the step. That is the copy, or this process itself if the sandbox has no task to spare. */
static bool pass_to_copy(int report_fd) {
    long copy = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL);
    if (copy != 0)
        return copy < 0;

    pid_t pid = getpid();
    if (write(FD_LIFELINE, &pid, sizeof pid) != sizeof pid || setsid() < 0)
        give_up(report_fd, "start the step");
    return true;
}

static void move_to_terminal(const StepMessage *step, PassedFds *passed) {
    autoclose int fd = terminal_open(step->columns, step->rows, passed->fds[JOB_STDIN]);

    for (size_t i = JOB_STDIN; i < passed->count; i++)
        if (fd < 0 || dup2(fd, passed->fds[i]) < 0)
            give_up(passed->fds[JOB_REPORT], "open a terminal");
}

static int serve_steps(void) {
    /* Other steps run beside this process, and must not reach the descriptors of the jobs that it gets. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        give_up(STDERR_FILENO, "become non-dumpable");

    for (;;) {
        autodone(passed_fds) PassedFds passed = { .count = 0 };
        StepMessage step;

        if (receive_with_fds(FD_LIFELINE, &step, sizeof step, 0, &passed, NULL) != sizeof step ||
            passed.count != STEP_ENTRY)
            return HANDLER_BROKEN;
        if (step.keeps_shell && !pass_to_copy(passed.fds[JOB_REPORT]))
            continue;
        if (step.rows > 0)
            move_to_terminal(&step, &passed);
        return run_job(&passed, step.tasks_max, step.open_files_max);
    }
}

int main(int argc, char **argv) {
    return argc > 1 && streq(argv[1], OPTION_STEPS) ? serve_steps() : serve_job();
}

/* What the supervisor and the programs inside the sandbox agree on.
 *
 *   supervisor ── gate (SOCK_SEQPACKET) ── sandbox-init ── socket pair ── capability-shell
 *
 * Only sandbox-init holds the gate, so what comes through it is evidence. The shell gets a Job. */
#pragma once

#include <stdint.h>

#define INSIDE_BIN_DIR "/runtime/bin"
#define INSIDE_INIT INSIDE_BIN_DIR "/sandbox-init"
#define INSIDE_SHELL INSIDE_BIN_DIR "/capability-shell"
#define INSIDE_BROWSER_ADAPTER INSIDE_BIN_DIR "/browser-action-adapter"

#define INSIDE_INPUT "/workspace/input"
#define INSIDE_OUTPUT "/workspace/output"
#define INSIDE_LOGS "/workspace/logs"
#define INSIDE_TMP "/workspace/tmp"
#define INSIDE_HOME "/home/sandbox"

/* The descriptors that sandbox-init starts with, after the standard three. */
enum {
    FD_LIFELINE = 3,
    FD_REFUSALS = 4, /* a RefusalTable */
    FD_INIT_END,
};

/* sandbox-init's arguments: pairs of a right and a path, each granted by Landlock to all below the path. */
#define RIGHT_LIST "--list"
#define RIGHT_READ "--read"
#define RIGHT_EXECUTE "--execute" /* and read */
#define RIGHT_WRITE "--write"     /* and read, create and delete */
#define RIGHT_DEVICE "--device"   /* read and write what exists */

#define SYSCALL_NUMBERS 1024

/* How to refuse system calls. The filter that sends them to sandbox-init follows, to the end of the file. */
typedef struct RefusalTable {
    /* 1 where the policy knows the call: it gets EPERM and is counted. Others get ENOSYS. */
    uint8_t known[SYSCALL_NUMBERS];
} RefusalTable;

typedef enum MessageType {
    MESSAGE_MOUNTED = 1, /* from the launcher, before bwrap, with any directories that it made */
    MESSAGE_FAILED,      /* setup went wrong; text says how */
    MESSAGE_READY,       /* confined, and waiting at the gate; carries the sandbox's /proc */
    MESSAGE_GO,          /* to sandbox-init; carries the job's descriptors */
    MESSAGE_REFUSED,     /* the counts so far */
    MESSAGE_EXITED,      /* the first process ended; has the final counts */
} MessageType;

#define REFUSALS_MAX 32

typedef struct Refusal {
    uint64_t number;
    uint64_t count;
} Refusal;

typedef struct Message {
    uint32_t type;
    int32_t landlock_abi; /* READY: 0 where the kernel has no Landlock */
    int32_t wait_status;  /* EXITED */
    uint32_t refusal_count;
    uint64_t tasks_max;      /* GO: RLIMIT_NPROC, or 0 where a cgroup limits tasks */
    uint64_t open_files_max; /* GO: RLIMIT_NOFILE */
    union {
        Refusal refusals[REFUSALS_MAX];
        char text[512];
    };
} Message;

/* The descriptors of MESSAGE_GO. */
enum {
    /* A memfd of NUL-terminated strings: the handler, the directory to start in, the number of arguments,
     * the arguments, and then the environment. */
    JOB_TEXT,
    JOB_REPORT, /* the handler's answer, which is payload and never evidence */
    JOB_STDIN,  /* the program's input, the artifact's bytes, or the browser's steps; if absent, /dev/null */
    JOB_FDS,
};

/* Where a handler finds JOB_REPORT. A program started by exec_argv does not inherit it. */
#define FD_REPORT 3
/* All that exec_argv reports when the program starts. Anything else, or nothing, means that it did not. */
#define REPORT_STARTING "\n"

/* How a handler other than exec_argv ends. When it fails it says why in one line on standard error. */
enum {
    HANDLER_OK = 0,
    HANDLER_STEP_FAILED = 1,
    HANDLER_BROKEN = 2,
    HANDLER_NO_SPACE = 3,
};

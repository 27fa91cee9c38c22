#include "inside/init/landlock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/macro.h"
#include "shared/sandbox-wire/wire.h"

/* Distributions' headers lag behind their kernels, so the interface is spelled out here. */
enum {
    FS_EXECUTE = 1 << 0,
    FS_WRITE_FILE = 1 << 1,
    FS_READ_FILE = 1 << 2,
    FS_READ_DIR = 1 << 3,
    FS_MAKE_CHAR = 1 << 6,
    FS_MAKE_BLOCK = 1 << 11,
    FS_ABI_1 = (1 << 13) - 1,
    FS_REFER = 1 << 13,     /* ABI 2 */
    FS_TRUNCATE = 1 << 14,  /* ABI 3 */
    FS_IOCTL_DEV = 1 << 15, /* ABI 5 */
    FS_OF_FILES = FS_EXECUTE | FS_WRITE_FILE | FS_READ_FILE | FS_TRUNCATE | FS_IOCTL_DEV,

    SCOPE_ABSTRACT_SOCKET = 1 << 0, /* ABI 6 */
    SCOPE_SIGNAL = 1 << 1,

    CREATE_RULESET_VERSION = 1,
    RULE_PATH_BENEATH = 1,
};

typedef struct RulesetAttr {
    uint64_t handled_fs, handled_net, scoped;
} RulesetAttr;

typedef struct __attribute__((packed)) PathBeneathAttr {
    uint64_t allowed;
    int32_t parent_fd;
} PathBeneathAttr;

int landlock_abi(void) {
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, CREATE_RULESET_VERSION);
    if (abi < 0)
        return errno == ENOSYS ? 0 : -errno;
    return (int) abi;
}

static uint64_t access_for(const char *right) {
    uint64_t read = FS_READ_FILE | FS_READ_DIR;

    if (streq(right, RIGHT_LIST))
        return FS_READ_DIR;
    if (streq(right, RIGHT_READ))
        return read;
    if (streq(right, RIGHT_EXECUTE))
        return read | FS_EXECUTE;
    if (streq(right, RIGHT_DEVICE))
        return read | FS_WRITE_FILE | FS_TRUNCATE | FS_IOCTL_DEV;
    if (streq(right, RIGHT_WRITE))
        return (FS_ABI_1 & ~(FS_EXECUTE | FS_MAKE_CHAR | FS_MAKE_BLOCK)) | FS_REFER | FS_TRUNCATE;
    return 0;
}

static int add_rule(int ruleset_fd, uint64_t access, const char *path) {
    struct stat st;
    autoclose int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return -errno;

    PathBeneathAttr rule = { S_ISDIR(st.st_mode) ? access : access & FS_OF_FILES, fd };
    return syscall(SYS_landlock_add_rule, ruleset_fd, RULE_PATH_BENEATH, &rule, 0) < 0 ? -errno : 0;
}

static int ruleset_create(RulesetAttr attr) {
    int fd = (int) syscall(SYS_landlock_create_ruleset, &attr, sizeof attr, 0);
    return fd < 0 ? -errno : fd;
}

static int ruleset_enter(int fd) {
    return syscall(SYS_landlock_restrict_self, fd, 0) < 0 ? -errno : 0;
}

int landlock_apply(int abi, char *const *rules, const char **ret_path) {
    uint64_t handled =
        FS_ABI_1 | (abi >= 2 ? FS_REFER : 0) | (abi >= 3 ? FS_TRUNCATE : 0) | (abi >= 5 ? FS_IOCTL_DEV : 0);
    autoclose int fd =
        ruleset_create((RulesetAttr){ handled, 0, abi >= 6 ? SCOPE_ABSTRACT_SOCKET | SCOPE_SIGNAL : 0 });
    if (fd < 0)
        return fd;

    for (; rules[0]; rules += 2) {
        int r = rules[1] ? add_rule(fd, access_for(rules[0]) & handled, rules[1]) : -EINVAL;
        if (r < 0) {
            *ret_path = rules[1];
            return r;
        }
    }
    return ruleset_enter(fd);
}

int landlock_fence_signals(int abi) {
    if (abi < 6)
        return 0;

    /* Every Landlock layer forbids moving files between folders unless it grants FS_REFER. This layer is only
     * about signals, so it grants that right everywhere. */
    autoclose int fd = ruleset_create((RulesetAttr){ FS_REFER, 0, SCOPE_SIGNAL });
    int r = fd < 0 ? fd : add_rule(fd, FS_REFER, "/");
    return r < 0 ? r : ruleset_enter(fd);
}

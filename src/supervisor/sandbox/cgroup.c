#include "supervisor/sandbox/cgroup.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/fs.h"

/* Finds key as a whole word, and returns what follows it and its separator. Returns NULL if it is not there.
 */
static const char *after_word(const char *text, const char *key) {
    size_t length = strlen(key);
    for (const char *at = text; (at = strstr(at, key)); at += length)
        if ((at == text || strchr(" \n", at[-1])) && strchr(" =\n", at[length]))
            return at + length + (at[length] != '\0');
    return NULL;
}

static Count count_at(const char *text) {
    return text && *text >= '0' && *text <= '9' ? count_of(strtoull(text, NULL, 10)) : (Count){ 0 };
}

static PRINTF(4, 5) int set(const Cgroup *c, Error *err, const char *file, const char *format, ...) {
    va_list args;
    va_start(args, format);
    autofree char *value = xvasprintf(format, args);
    va_end(args);

    int r = file_write_value_at(c->fd, file, "%s", value);
    return r < 0 ? fail(err, r, "set %s", file) : 0;
}

static bool host_has_swap(void) {
    autofree char *swaps = NULL;
    return file_read_value_at(AT_FDCWD, "/proc/swaps", &swaps) >= 0 && strchr(swaps, '\n');
}

static int set_memory_limit(const Cgroup *c, uint64_t bytes, Error *err) {
    /* A kernel without swap accounting has no such file, which is harmless only where there is no swap. */
    int r = set(c, err, "memory.swap.max", "0");
    if (r < 0 && (r != -ENOENT || host_has_swap()))
        return r;
    r = set(c, err, "memory.oom.group", "1");
    return r < 0 ? r : set(c, err, "memory.max", "%" PRIu64, bytes);
}

static int set_limits(const Cgroup *c, const Limits *l, Error *err) {
    int r = 0;

    if (faccessat(c->fd, "cgroup.kill", W_OK, AT_EACCESS) < 0)
        return fail(err, -errno, "find cgroup.kill, which needs Linux 5.14");
    if (c->controllers & CONTROLLER_PIDS)
        r = set(c, err, "pids.max", "%" PRIu64, l->pids_max);
    if (r >= 0 && c->controllers & CONTROLLER_MEMORY)
        r = set_memory_limit(c, l->memory_max_bytes, err);
    if (r >= 0 && c->controllers & CONTROLLER_CPU)
        r = set(c, err, "cpu.max", "%" PRIu64 " %d", l->cpu_percent * CPU_PERIOD_USEC / 100, CPU_PERIOD_USEC);
    if (r >= 0 && c->controllers & CONTROLLER_IO)
        r = set(c, err, "io.max", "%u:%u rbps=%" PRIu64 " wbps=%" PRIu64 " riops=%" PRIu64 " wiops=%" PRIu64,
                major(c->disk), minor(c->disk), l->io_bytes_per_second, l->io_bytes_per_second,
                l->io_operations_per_second, l->io_operations_per_second);
    return r;
}

static Cgroup *cgroup_new(dev_t disk) {
    Cgroup *c = new0(Cgroup);

    *c = (Cgroup){ .parent_fd = -1, .fd = -1, .disk = disk };
    for (CounterFile file = 0; file < COUNTER_FILES; file++)
        c->counter_fds[file] = -1;
    return c;
}

/* Takes over the name. */
static int make_below_parent(Cgroup *c, char *name, Error *err) {
    autofree char *own_name = name;

    if (mkdirat(c->parent_fd, own_name, 0755) < 0)
        return fail(err, -errno, "create the sandbox's cgroup");
    c->name = move_ptr(&own_name);
    c->fd = dir_open_at(c->parent_fd, c->name);
    return c->fd < 0 ? fail(err, c->fd, "open the sandbox's cgroup") : 0;
}

int cgroup_create(const char *name, const Limits *limits, dev_t disk, unsigned required, Cgroup **ret,
                  Error *err) {
    autoptr(cgroup) Cgroup *c = cgroup_new(disk);

    c->parent_fd = delegation_open(required, &c->controllers, err);
    if (c->parent_fd < 0)
        return c->parent_fd;
    if (disk == 0)
        c->controllers &= ~(unsigned) CONTROLLER_IO;

    /* No later sandbox reuses this cgroup, because some kernels kill whatever is cloned into one that was
     * killed before.
     */
    int r = make_below_parent(c, xasprintf("%s-%d", name, getpid()), err);
    if (r >= 0)
        r = set_limits(c, limits, err);
    if (r >= 0)
        *ret = move_ptr(&c);
    return r;
}

/* Lanes get no cpu controller. They have their CPU time counted without it, and it would slow each switch. */
int cgroup_make_room_for_lanes(const Cgroup *session, Error *err) {
    int r = set(session, err, "memory.oom.group", "0");
    return r < 0 ? r : set(session, err, "cgroup.subtree_control", "+pids +memory +io");
}

int cgroup_create_lane(const Cgroup *session, unsigned number, Cgroup **ret, Error *err) {
    autoptr(cgroup) Cgroup *c = cgroup_new(session->disk);

    c->parent_fd = fcntl(session->fd, F_DUPFD_CLOEXEC, 3);
    c->controllers = session->controllers;
    int r = make_below_parent(c, xasprintf("%u", number), err);
    if (r >= 0)
        r = set(c, err, "memory.oom.group", "1");
    if (r >= 0)
        *ret = move_ptr(&c);
    return r;
}

int cgroup_remove(Cgroup *c) {
    if (c->name && unlinkat(c->parent_fd, c->name, AT_REMOVEDIR) < 0)
        return -errno;
    free(move_ptr(&c->name));
    return 0;
}

void cgroup_free(Cgroup *c) {
    if (!c)
        return;
    (void) cgroup_remove(c); /* If this fails, systemd removes it along with the unit's cgroup. */
    for (CounterFile file = 0; file < COUNTER_FILES; file++)
        close_fd(&c->counter_fds[file]);
    close_fd(&c->fd);
    close_fd(&c->parent_fd);
    free(c->name);
    free(c);
}

static Json *number_or_null(const char *text) {
    Count count = count_at(text);
    return count.known ? json_new_u64(count.value) : json_new_null();
}

static Json *io_limits_from(char *text) {
    static const char *const keys[] = { "rbps", "wbps", "riops", "wiops" };
    Json *devices = json_new_array();

    for (char *line; (line = strsep(&text, "\n")) && strchr(line, ':');) {
        Json *device = json_append(devices, json_new_object());
        json_set(device, "major", number_or_null(line));
        json_set(device, "minor", number_or_null(strchr(line, ':') + 1));
        for (size_t i = 0; i < ELEMENTS(keys); i++)
            json_set(device, keys[i], number_or_null(after_word(line, keys[i])));
    }
    return devices;
}

int cgroup_read_back(const Cgroup *c, ReadBack *back, Error *err) {
    for (unsigned i = 0; i < CONTROLLER_COUNT; i++) {
        Controller controller = 1U << i;
        if (!(c->controllers & controller))
            continue;

        autofree char *file = xasprintf("%s.max", controller_names[i]), *text = NULL;
        int r = file_read_value_at(c->fd, file, &text);
        if (r < 0)
            return fail(err, r, "read back %s", file);

        if (controller == CONTROLLER_PIDS) {
            back->limits.pids_max = count_at(text);
            back->enforcement.pids_max = "cgroup2 pids.max";
        } else if (controller == CONTROLLER_MEMORY) {
            back->limits.memory_max_bytes = count_at(text);
            back->enforcement.memory_max_bytes = "cgroup2 memory.max";
        } else if (controller == CONTROLLER_CPU) {
            back->limits.cpu_max = keep_text(&back->keep, text);
            back->enforcement.cpu_max = "cgroup2 cpu.max";
        } else {
            back->limits.io_max = keep_json(&back->keep, io_limits_from(text));
            back->enforcement.io_max = "cgroup2 io.max";
        }
    }
    return 0;
}

Count cgroup_read_peak(const Cgroup *c, const char *file) {
    autofree char *text = NULL;
    return count_at(file_read_value_at(c->fd, file, &text) < 0 ? NULL : text);
}

static uint64_t counter_in(const char *text, const char *key) {
    return count_at(text ? after_word(text, key) : NULL).value;
}

/* The kernel makes each of these files in one piece, so one read gives all of it. */
static int read_counter_file(Cgroup *c, CounterFile file, char **ret) {
    static const char *const names[] = { [COUNTERS_CPU] = "cpu.stat",
                                         [COUNTERS_PIDS] = "pids.events",
                                         [COUNTERS_MEMORY] = "memory.events",
                                         [COUNTERS_IO] = "io.stat",
                                         [COUNTERS_TASKS] = "pids.current" };
    char text[16 * KIB];

    if (c->counter_fds[file] < 0)
        c->counter_fds[file] = openat(c->fd, names[file], O_RDONLY | O_CLOEXEC);
    ssize_t n = c->counter_fds[file] < 0 ? -1 : pread(c->counter_fds[file], text, sizeof text, 0);
    if (n < 0)
        return -errno;
    *ret = xmemdup0(text, (size_t) n);
    return 0;
}

int cgroup_count_tasks(Cgroup *c) {
    autofree char *text = NULL;

    int r = read_counter_file(c, COUNTERS_TASKS, &text);
    return r < 0 ? r : (int) min_u64(count_at(text).value, INT32_MAX);
}

int cgroup_read_counters(Cgroup *c, unsigned wanted, CgroupCounters *ret, Error *err) {
    autofree char *cpu = NULL, *pids = NULL, *memory = NULL, *io = NULL;
    unsigned readable = wanted & c->controllers;

    int r = wanted & CONTROLLER_CPU ? read_counter_file(c, COUNTERS_CPU, &cpu) : 0;
    if (r >= 0 && readable & CONTROLLER_PIDS)
        r = read_counter_file(c, COUNTERS_PIDS, &pids);
    if (r >= 0 && readable & CONTROLLER_MEMORY)
        r = read_counter_file(c, COUNTERS_MEMORY, &memory);
    if (r >= 0 && readable & CONTROLLER_IO)
        r = read_counter_file(c, COUNTERS_IO, &io);
    if (r < 0)
        return fail(err, r, "read the cgroup's counters");

    /* Only the disk that we limit is counted. Through a loop device, each byte would otherwise count twice.
     */
    autofree char *device = xasprintf("%u:%u", major(c->disk), minor(c->disk));
    const char *line = io ? after_word(io, device) : NULL;
    autofree char *own = xmemdup0(line, line ? strcspn(line, "\n") : 0);

    *ret = (CgroupCounters){
        .cpu_usec = counter_in(cpu, "usage_usec"),
        .throttled_periods = counter_in(cpu, "nr_throttled"),
        .refused_forks = counter_in(pids, "max"),
        .ooms = counter_in(memory, "oom"),
        .oom_kills = counter_in(memory, "oom_kill"),
        .read_bytes = counter_in(own, "rbytes"),
        .written_bytes = counter_in(own, "wbytes"),
    };
    return 0;
}

int cgroup_read_usage(Cgroup *c, Consumption *used, Error *err) {
    Usage *usage = &used->usage;
    CgroupCounters counters;

    int r = cgroup_read_counters(c, CONTROLLERS_ALL, &counters, err);
    if (r < 0)
        return r;
    usage->cpu_ms = count_of(counters.cpu_usec / USEC_PER_MSEC);
    used->was_throttled = counters.throttled_periods > 0;
    if (c->controllers & CONTROLLER_PIDS) {
        used->hit_pids = counters.refused_forks > 0;
        usage->pids_peak = cgroup_read_peak(c, "pids.peak");
    }
    if (c->controllers & CONTROLLER_MEMORY) {
        /* A kill without an oom event means that the whole host ran short, which is not the caller's doing.
         */
        used->hit_memory = counters.ooms > 0 && counters.oom_kills > 0;
        usage->memory_peak_bytes = cgroup_read_peak(c, "memory.peak");
    }
    if (c->controllers & CONTROLLER_IO) {
        usage->io_read_bytes = count_of(counters.read_bytes);
        usage->io_write_bytes = count_of(counters.written_bytes);
    }
    return 0;
}

int cgroup_is_frozen(const Cgroup *c) {
    autofree char *events = NULL;

    int r = file_read_value_at(c->fd, "cgroup.events", &events);
    return r < 0 ? r : counter_in(events, "frozen") > 0;
}

int cgroup_kill(const Cgroup *c) {
    return file_write_value_at(c->fd, "cgroup.kill", "1");
}

int cgroup_lift_io_limit(const Cgroup *c) {
    if (!(c->controllers & CONTROLLER_IO))
        return 0;
    return file_write_value_at(c->fd, "io.max", "%u:%u rbps=max wbps=max riops=max wiops=max", major(c->disk),
                               minor(c->disk));
}

int cgroup_await_empty(const Cgroup *c, uint64_t deadline_usec) {
    autoclose int fd = openat(c->fd, "cgroup.events", O_RDONLY | O_CLOEXEC);

    for (int r = 0; r >= 0;) {
        char events[256] = "";
        if (fd < 0 || pread(fd, events, sizeof events - 1, 0) < 0)
            return -errno;
        Count populated = count_at(after_word(events, "populated"));
        if (populated.known && populated.value == 0)
            return 0;
        r = fd_wait(fd, POLLPRI, deadline_usec);
    }
    return -ETIMEDOUT;
}

int disk_of(int dir_fd, dev_t *ret, Error *err) {
    struct stat st;
    if (fstat(dir_fd, &st) < 0)
        return fail(err, -errno, "find the workspace's disk");

    autofree char *path = xasprintf("/sys/dev/block/%u:%u", major(st.st_dev), minor(st.st_dev)), *disk = NULL;
    autoclose int fd = dir_open_at(AT_FDCWD, path);
    int r = fd < 0
                ? fd
                : file_read_value_at(fd, faccessat(fd, "partition", F_OK, 0) == 0 ? "../dev" : "dev", &disk);
    if (r < 0 || !strchr(disk, ':'))
        return fail(err, r, "find the workspace's disk");
    *ret = makedev((unsigned) count_at(disk).value, (unsigned) count_at(strchr(disk, ':') + 1).value);
    return 0;
}

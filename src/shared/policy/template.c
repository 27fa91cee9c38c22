#include "shared/policy/template.h"

#include <inttypes.h>

#include "base/alloc.h"

#define EACH_CPU "eachCpu"

static int append_variable(const char *name, const Limits *l, uint64_t cpu, Buf *out, Error *err) {
    const struct {
        const char *name;
        uint64_t value;
    } variables[] = {
        { "threads", limits_threads(l) },
        { "cpus", limits_cpus(l) },
        { "lastCpu", limits_cpus(l) - 1 },
        { EACH_CPU, cpu },
        { "cpuQuotaUsec", l->cpu_percent * CPU_PERIOD_USEC / 100 },
        { "pids", l->pids_max },
        { "memoryBytes", l->memory_max_bytes },
        { "memoryKiB", l->memory_max_bytes / KIB },
        { "memoryMiB", l->memory_max_bytes / MIB },
        { "heapMiB", l->memory_max_bytes / MIB * 3 / 4 },
    };
    autodone(strv) Strv names = { 0 };

    for (size_t i = 0; i < ELEMENTS(variables); i++)
        if (streq(variables[i].name, name))
            return buf_printf(out, "%" PRIu64, variables[i].value);

    for (size_t i = 0; i < ELEMENTS(variables); i++)
        strv_add(&names, variables[i].name);
    autofree char *known = strv_join(&names, ", ");
    return refuse(err, -EINVAL, "unknown variable ${%.64s}; the variables are %s", name, known);
}

static int expand_line(const char *text, const Limits *limits, uint64_t cpu, Buf *out, Error *err) {
    for (const char *open; (open = strstr(text, "${"));) {
        buf_append(out, text, (size_t) (open - text));
        if (open > text && open[-1] == '$') {
            buf_append_string(out, "{");
            text = open + 2;
            continue;
        }

        const char *close = strchr(open, '}');
        if (!close)
            return refuse(err, -EINVAL, "\"${\" is never closed");
        autofree char *name = xmemdup0(open + 2, (size_t) (close - open) - 2);
        int r = append_variable(name, limits, cpu, out, err);
        if (r < 0)
            return r;
        text = close + 1;
    }
    return buf_append_string(out, text);
}

static bool is_for_each_cpu(const char *line) {
    for (const char *at = line; (at = strstr(at, "${" EACH_CPU "}")); at++)
        if (at == line || at[-1] != '$')
            return true;
    return false;
}

int template_expand(const char *text, const Limits *limits, char **ret, Error *err) {
    autodone(buf) Buf out = { 0 };

    for (size_t length; *text; text += length) {
        length = strcspn(text, "\n");
        length += text[length] == '\n';
        autofree char *line = xmemdup0(text, length);

        for (uint64_t cpu = 0, count = is_for_each_cpu(line) ? limits_cpus(limits) : 1; cpu < count; cpu++)
            if (expand_line(line, limits, cpu, &out, err) < 0)
                return -EINVAL;
    }
    *ret = buf_steal(&out);
    return 0;
}

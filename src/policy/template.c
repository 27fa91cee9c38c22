#include "policy/template.h"

#include <inttypes.h>

#include "base/alloc.h"

static int append_variable(const char *name, const Limits *l, Buf *out, Error *err) {
    const struct {
        const char *name;
        uint64_t value;
    } variables[] = {
        { "threads", limits_threads(l) },
        { "cpus", limits_cpus(l) },
        { "lastCpu", limits_cpus(l) - 1 },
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

int template_expand(const char *text, const Limits *limits, char **ret, Error *err) {
    autodone(buf) Buf out = { 0 };

    for (const char *open; (open = strstr(text, "${"));) {
        buf_append(&out, text, (size_t) (open - text));
        if (open > text && open[-1] == '$') {
            buf_append_string(&out, "{");
            text = open + 2;
            continue;
        }

        const char *close = strchr(open, '}');
        if (!close)
            return refuse(err, -EINVAL, "\"${\" is never closed");
        autofree char *name = xmemdup0(open + 2, (size_t) (close - open) - 2);
        int r = append_variable(name, limits, &out, err);
        if (r < 0)
            return r;
        text = close + 1;
    }
    buf_append_string(&out, text);
    *ret = buf_steal(&out);
    return 0;
}

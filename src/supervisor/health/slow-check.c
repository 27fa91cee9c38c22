#include "supervisor/health/slow-check.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "shared/host/cache.h"

#define PASSED "GO"

static CacheKey key_of(const SlowCheck *check, const Supervisor *s, Buf *source) {
    autofree char *boot_id = NULL;

    (void) file_read_value_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot_id);
    buf_printf(source, "%s %s %s", boot_id ? boot_id : "", s->build_id.text, supervisor_policy_hash(s)->text);
    stamps_append(&check->programs, source);
    return (CacheKey){ check->name, source->data, source->length };
}

bool slow_check_has_passed(const SlowCheck *check, const Supervisor *s) {
    autodone(buf) Buf source = { 0 }, status = { 0 };

    return cache_get(s->cache_fd, key_of(check, s, &source), &status) && streq(status.data, PASSED);
}

int slow_check_remember(const SlowCheck *check, const Supervisor *s, int code) {
    autodone(buf) Buf source = { 0 };

    cache_put(s->cache_fd, key_of(check, s, &source), PASSED, code < 0 ? 0 : strlen(PASSED));
    return code;
}

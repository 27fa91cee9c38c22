#include "fixture.h"

#include "base/fs.h"

const FilterSource *shipped_sources(void) {
    static FilterSource sources[] = {
        { SOURCE_DIR "/policy/seccomp/base-allowlist.json" },
        { SOURCE_DIR "/policy/seccomp/exec-argv-allowlist.json" },
        { SOURCE_DIR "/policy/seccomp/browser-action-allowlist.json" },
    };

    for (size_t i = 0; i < ELEMENTS(sources) && !sources[i].data; i++) {
        Buf text = { 0 };
        cr_assert_geq(file_read_at(AT_FDCWD, sources[i].name, &text), 0);
        sources[i].data = text.data;
        sources[i].length = text.length;
    }
    return sources;
}

Filter shipped_filter(size_t profile, const char *arch) {
    Filter filter;
    Error err = { 0 };
    int r = filter_compile(shipped_sources(), profile, arch, &filter, &err);
    cr_assert_eq(r, 0, "%s", err.message);
    return filter;
}

static struct sock_fprog program_at(const Buf *b, size_t offset) {
    return (struct sock_fprog){
        .len = (unsigned short) ((b->length - offset) / sizeof(struct sock_filter)),
        .filter = (void *) (b->data + offset),
    };
}

struct sock_fprog first_program(const Filter *filter) {
    return program_at(&filter->program, 0);
}

struct sock_fprog stacked_program(const Filter *filter) {
    return program_at(&filter->refusals, sizeof(RefusalTable));
}

bool filter_knows(const Filter *filter, int number) {
    return ((const RefusalTable *) filter->refusals.data)->known[number];
}

uint32_t evaluate(struct sock_fprog program, const struct seccomp_data *call) {
    uint32_t a = 0;

    for (size_t pc = 0; pc < program.len; pc++) {
        struct sock_filter i = program.filter[pc];
        switch (i.code) {
        case BPF_LD | BPF_W | BPF_ABS:
            if (i.k > sizeof *call - sizeof a)
                cr_assert_fail("instruction %zu loads from outside the call", pc);
            memcpy(&a, (const char *) call + i.k, sizeof a);
            break;
        case BPF_ALU | BPF_AND | BPF_K:
            a &= i.k;
            break;
        case BPF_JMP | BPF_JA:
            pc += i.k;
            break;
        case BPF_JMP | BPF_JEQ | BPF_K:
            pc += a == i.k ? i.jt : i.jf;
            break;
        case BPF_JMP | BPF_JGT | BPF_K:
            pc += a > i.k ? i.jt : i.jf;
            break;
        case BPF_JMP | BPF_JGE | BPF_K:
            pc += a >= i.k ? i.jt : i.jf;
            break;
        case BPF_RET | BPF_K:
            return i.k;
        default:
            cr_assert_fail("instruction %zu has the unknown code %#x", pc, i.code);
        }
    }
    cr_assert_fail("the program runs past its end");
    return 0;
}

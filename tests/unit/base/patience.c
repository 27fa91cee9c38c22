#include "base/patience.h"
#include "base/clock.h"
#include "support.h"

Test(patience, time_counts_for_less_on_a_crowded_host) {
    static const struct {
        uint64_t runnable, cpus, cost;
    } cases[] = {
        { 0, 2, 1000 }, { 8, 2, 1000 }, { 16, 2, 500 },     { 16, 4, 1000 },
        { 80, 2, 100 }, { 81, 2, 100 }, { 100000, 1, 100 },
    };
    for (size_t i = 0; i < ELEMENTS(cases); i++)
        cr_assert_eq(patience_cost(1000, cases[i].runnable, cases[i].cpus), cases[i].cost, "case %zu", i);
}

Test(patience, a_wait_ends_whatever_the_load) {
    Patience p = patience_begin(USEC_PER_SEC);

    p.counted_until_usec -= PATIENCE_STRETCH_MAX * USEC_PER_SEC;
    cr_assert_eq(patience_left(&p), 0);
    cr_assert_eq(patience_left(&p), 0);
}

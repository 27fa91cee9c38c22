#include "base/on-demand.h"
#include "support.h"

Test(on_demand, names_the_library_or_the_function_that_is_missing) {
    double (*root)(double) = NULL;
    const OnDemandFunction there[] = { { "sqrt", &root }, { 0 } },
                           missing[] = { { "no_such", &root }, { 0 } };
    Error err;

    cr_assert_eq(on_demand_load("libnone.so.1", there, &err), -ELIBACC);
    assert_contains(err.message, "install the library libnone.so.1");
    cr_assert_eq(on_demand_load("libm.so.6", missing, &err), -ELIBBAD);
    assert_contains(err.message, "libm.so.6 lacks no_such");
    cr_assert_eq(on_demand_load("libm.so.6", there, &err), 0);
    cr_assert_eq(root(49), 7);
}

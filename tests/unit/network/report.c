#include "supervisor/network/report.h"
#include "support.h"

Test(report, a_ledger_of_noise_yields_only_well_formed_entries) {
    autofree Ledger *ledger = new0(Ledger);
    uint64_t seed = 1;

    for (size_t i = 0; i < sizeof *ledger; i++)
        ((uint8_t *) ledger)[i] = (uint8_t) test_random(&seed);
    ledger->denied.entries[1] = (TrafficEntry){ "a.test", 443, RULING_HOST_NOT_ALLOWED, .count = 2 };
    ledger->denied.entries[2] = (TrafficEntry){ "a.test\x1b[2J", 443, RULING_HOST_NOT_ALLOWED };
    ledger->denied.entries[3] = (TrafficEntry){ "b.test", 443, RULING_COUNT };
    ledger->denied.entries[4] = (TrafficEntry){ "::1", 80, RULING_LOOPBACK_ADDRESS, .count = 1 };

    autoptr(json) Json *denials = report_denials(ledger);
    autodone(keep) Keep keep = { 0 };
    ProxyUse proxy;
    autoptr(json) Json *expected =
        test_json("[{'name': 'a.test:443', 'reason': 'host_not_allowed', 'count': 2},"
                  " {'name': '[::1]:80', 'reason': 'loopback_address', 'count': 1}]");
    cr_expect(json_equal(denials, expected));
    report_traffic(ledger, &keep, &proxy);
    cr_expect_eq(proxy.connections->count, 2);
}

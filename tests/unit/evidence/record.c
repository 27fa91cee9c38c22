#include "shared/evidence/record.h"

#include "shared/evidence/ledger.h"
#include "shared/protocol/result.h"
#include "support.h"

static char *record_text(const Json *result) {
    autoptr(json) Json *record = record_from_result(result);
    return json_to_string(record, JSON_CANONICAL);
}

static bool same_record(const char *a, const char *b) {
    autoptr(json) Json *x = test_json(a), *y = test_json(b);
    autofree char *x_text = record_text(x), *y_text = record_text(y);
    return streq(x_text, y_text);
}

Test(record, holds_no_text_of_the_caller) {
    autoptr(json) Json *result = test_json(
        "{'status':'ok','message':'MARK','stdout':'MARK','stderr':'MARK','stdoutBase64':'MARK',"
        "'stderrBase64':'MARK','payload':{'MARK':'MARK'},'artifacts':[{'path':'MARK'}],'MARK':'MARK',"
        "'denials':{'syscalls':[{'name':'MARK','count':2}],'egress':[{'name':'MARK','count':3},{'count':4}]},"
        "'proxy':{'lease':'169.254.128.0/30','connections':[{'host':'MARK'}]},'receipt':'MARK'}");
    autofree char *text = record_text(result);

    cr_assert_null(strstr(text, "MARK"), "%s", text);
    assert_contains(text, "\"denialCounts\":{\"egress\":7,\"syscalls\":2}");
    assert_contains(text, "169.254.128.0/30");
}

Test(record, hashes_text_as_sha256sum_does) {
    autoptr(json) Json *result = test_json("{'stdout':'abc'}");
    autofree char *text = record_text(result);

    assert_contains(text, "\"stdout\":{\"bytes\":3,\"text\":\"sha256:ba7816bf8f01cfea414140de5dae2223b00361a3"
                          "96177a9cb410ff61f20015ad\"}");
}

Test(record, ignores_spelling_and_order) {
    cr_assert(
        same_record("{'exitCode':3e1,'payload':{'a':[1.0,-0,0.10,1e999,9007199254740993],'b':'\\u00e9'}}",
                    "{'payload':{'b':'é','a':[1,0,1e-1,1.7976931348623157e+308,9007199254740992]},"
                    "'exitCode':30}"));
}

Test(record, tells_similar_values_apart) {
    static const char *const results[] = {
        "{}",
        "{'payload':null}",
        "{'payload':''}",
        "{'payload':[]}",
        "{'payload':{}}",
        "{'payload':false}",
        "{'payload':[1]}",
        "{'payload':'[1]'}",
        "{'payload':[1.0000000000000002]}",
        "{'stdout':'[1]'}",
        "{'stdout':'[1]\\u0000'}",
        "{'other':null}",
        "{'another':null}",
        "{'proxy':{}}",
        "{'proxy':{'connections':[]}}",
    };

    for (size_t i = 0; i < ELEMENTS(results); i++)
        for (size_t j = 0; j < i; j++)
            cr_assert_not(same_record(results[i], results[j]), "%s and %s", results[i], results[j]);
}

Test(record, stays_below_its_limit_and_still_binds) {
    autoptr(json) Json *result = result_new(NULL, REASON_NONE, NULL);
    Json *devices = json_set_array(json_set_object(result, "limits"), "ioMax");

    for (int i = 0; i < 200; i++)
        json_append(devices, test_json("{'major':8,'minor':0,'rbps':1,'wbps':1,'riops':1,'wiops':1}"));
    autofree char *before = record_text(result);
    json_set_u64(devices->items[199], "rbps", 2);
    autofree char *after = record_text(result);

    cr_assert_leq(strlen(before), RECORD_MAX_BYTES);
    cr_assert_str_neq(before, after);
}

Test(ledger, maps_each_status) {
    static const struct {
        const char *status, *event;
        unsigned http_status;
    } cases[] = {
        { "ok", "sandbox_capability.succeeded", 200 },   { "denied", "sandbox_capability.blocked", 403 },
        { "timeout", "sandbox_capability.failed", 408 }, { "cancelled", "sandbox_capability.cancelled", 409 },
        { "error", "sandbox_capability.failed", 502 },   { "OK", "sandbox_capability.failed", 502 },
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        const LedgerEntry *entry = ledger_entry(status_from_name(cases[i].status));
        cr_assert_str_eq(entry->event, cases[i].event);
        cr_assert_eq(entry->http_status, cases[i].http_status);
        cr_assert_eq(entry->error_class == NULL, i == 0);
    }
}

/* sandboxctl verify: checks the evidence of a saved result, and prints each finding. */
#include "shared/verify/verify.h"

#include <stdio.h>

#include "base/log.h"
#include "sandboxctl/command.h"
#include "sandboxctl/document.h"
#include "shared/evidence/ledger.h"
#include "shared/evidence/receipt.h"
#include "shared/protocol/result.h"

static int load_keys(const Invocation *inv, Keyring *keys, Error *err) {
    autodone(strv) Strv paths = { 0 };

    option_values(inv, "key", &paths);
    STRV_FOREACH (path, &paths) {
        int r = keyring_add_file(keys, path, err);
        if (r < 0)
            return r;
    }
    /* Carry on without a key. The receipt will fail, but the other findings are still useful. */
    if (paths.count == 0 && receipt_host_key(inv->settings.runtime_dir, keys, err) < 0)
        log_warning("%s; give the public key of the result's host with --key", err->message);
    return 0;
}

static int load_dispatch(const char *path, Dispatch *dispatch, Error *err) {
    autodone(buf) Buf text = { .limit = 2 * REQUEST_MAX_BYTES };
    Verdict ignored;

    /* An invalid dispatch is accepted here, because it has a result too: the one that denies it. */
    int r = document_read_text(path, &text, err);
    if (r >= 0)
        (void) dispatch_parse(buf_string(&text), text.length, false, dispatch, &ignored);
    return r;
}

static void print_report_json(const Json *result, const Json *findings) {
    const LedgerEntry *entry = ledger_entry(findings->count == 0 ? result_status(result) : STATUS_ERROR);
    autoptr(json) Json *report = json_new_object();

    json_set_bool(report, "evidenceHolds", findings->count == 0);
    json_set(report, "findings", json_copy(findings));
    json_set_string(report, "ledgerEvent", entry->event);
    json_set_string(report, "errorClass", entry->error_class);
    json_set_u64(report, "httpStatus", entry->http_status);
    print_json(report);
}

static void print_report(const Json *result, const Json *findings, const Expectations *expected) {
    if (findings->count > 0) {
        puts("The evidence does not hold:");
        JSON_FOREACH (finding, findings)
            printf("  %s %s\n", json_string(json_get(finding, "field")),
                   json_string(json_get(finding, "problem")));
        return;
    }

    const char *id = result_read(result).id;
    printf("The evidence holds: %s ended as %s.\n", id ? id : "a request",
           status_name(result_status(result)));
    printf("Checked: its form, its receipt%s%s%s.\n", expected->policy ? ", the policy" : "",
           expected->dispatch ? ", its dispatch" : "", expected->production ? ", the cutover gate" : "");
}

static int run_verify(const Invocation *inv, Error *err) {
    const char *dispatch_path = option_value(inv, "dispatch", NULL);
    autoptr(json) Json *result = NULL;
    autoptr(policy) Policy *policy = NULL;
    autodone(keyring) Keyring keys = { 0 };
    autodone(dispatch) Dispatch dispatch = { 0 };

    if (streq(dispatch_path, "-") && streq(inv->operands.items[0], "-"))
        return refuse(err, -EINVAL, "the result and the dispatch cannot both be on standard input");
    int r = document_read(inv->operands.items[0], RESULT_MAX_BYTES, &result, err);
    if (r >= 0 && dispatch_path)
        r = load_dispatch(dispatch_path, &dispatch, err);
    if (r >= 0)
        r = load_keys(inv, &keys, err);
    if (r >= 0 && !option_given(inv, "any-policy"))
        r = policy_load(&inv->settings, &policy, err);
    if (r < 0)
        return r;

    Expectations expected = {
        .dispatch = dispatch_path ? &dispatch : NULL,
        .policy = policy,
        .keys = &keys,
        .production = option_given(inv, "production"),
    };
    autoptr(json) Json *findings = verify_result(result, &expected);
    if (option_given(inv, "json"))
        print_report_json(result, findings);
    else
        print_report(result, findings, &expected);
    return findings->count == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const Option verify_options[] = {
    { "dispatch", "FILE", "the dispatch that the result must answer, byte for byte as it was sent" },
    { "key", "FILE", "trust these public keys (PEM) in place of this host's; may be repeated" },
    { "any-policy", NULL, "do not compare with this host's policy, as for an old result or another host's" },
    { "production", NULL, "also require that the cutover gate was GO" },
    { "json", NULL, "print the findings and the ledger event as JSON" },
    { 0 },
};

DEFINE_COMMAND(verify, .name = "verify", .operands = "FILE",
               .summary = "Check the evidence of a result, and name each field that fails",
               .options = verify_options, .min_operands = 1, .max_operands = 1, .failure_status = EXIT_USAGE,
               .run = run_verify)

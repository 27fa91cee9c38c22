"""`sandboxctl attest` signs only what the gate would take. test_attest_github.py has its dealings with GitHub."""

import copy
import json
from datetime import datetime, timedelta, timezone

import pytest

from harness import CHECKOUT
from harness.attesting import CHECKS, LAYERS, PROXY_LAYERS, RECEIPTS, Signer
from smoke.artifact import seal

OTHER_HASH = "sha256:" + "0" * 64
CI_FILE = {"url": "https://ci.invalid/runs/1", "conclusion": "success", "jobs": [{"name": "tests", "conclusion": "success"}]}


@pytest.fixture(scope="module")
def signer(shared_sandbox, tmp_path_factory):
    signer = Signer(shared_sandbox, tmp_path_factory.mktemp("signer"))
    signer.prepare_host()
    return signer


@pytest.fixture(scope="module")
def host(signer):
    return signer.make_up_smoke()["host"]


@pytest.fixture(autouse=True)
def smoke(signer, host):
    """Each test starts with good papers."""
    command = signer.command
    signer.put("approvals", signer.approvals)
    signer.put("policy/cutover", signer.rules)
    yield signer.make_up_smoke(host)
    signer.command = command


def refusal(signer, smoke, **changes):
    """What `attest` says of a smoke that was edited and then given its new hash."""
    signer.put("smoke", seal({key: value for key, value in (smoke | changes).items() if key != "hash"}))
    return signer.refusal()


def days_ago(days):
    return (datetime.now(timezone.utc) - timedelta(days=days)).strftime("%Y-%m-%dT%H:%M:%SZ")


def test_it_binds_the_papers_and_signs_as_openssl_does(signer, smoke, host):
    attestation = signer.attest()
    statement = attestation["statement"]
    for field in ("commit", "programs", "supervisorBuildId", "operationManifestHash", "cutoverRulesHash"):
        assert statement[field] == host[field]
    receipt_key = smoke["receipts"][0]["keyId"]
    assert statement["smoke"] == {
        "hash": smoke["hash"],
        "status": "GO",
        "startedAt": smoke["startedAt"],
        "receiptKeyId": receipt_key,
    }
    assert (attestation["attestationVersion"], statement["approvals"]) == (2, signer.approvals)
    assert signer.sign(attestation) == attestation


def test_a_hand_written_smoke_with_one_check_is_refused(signer, host):
    by_hand = {"smokeVersion": 1, "status": "GO", "host": host, "checks": [{"status": "GO"}]}
    assert "smoke.json: the smoke lacks the check host_primitives" in refusal(signer, by_hand)


def test_a_smoke_must_say_go_and_match_its_hash(signer, smoke, host):
    assert "the smoke said NO_GO" in refusal(signer, smoke, status="NO_GO")
    assert "the smoke said NO_GO" in refusal(signer, smoke, checks=[*smoke["checks"], {"name": "more", "status": "NO_GO"}])
    assert "the smoke said NO_GO" in refusal(signer, smoke, host=host | {"sandboxBackend": "linux-bwrap-dev"})
    assert "not an artifact of humanwork-sandbox-smoke" in refusal(signer, CI_FILE)
    signer.put("smoke", smoke | {"startedAt": days_ago(1)})
    assert "does not match its hash" in signer.refusal()


def test_a_smoke_needs_every_named_check(signer, smoke):
    for name in CHECKS:
        assert f"lacks the check {name}\n" in refusal(signer, smoke, checks=[c for c in smoke["checks"] if c["name"] != name])


def test_a_smoke_must_name_every_program(signer, smoke, host):
    assert "does not name its commit and its programs" in refusal(signer, smoke, host=host | {"programs": {}})
    unread = host | {"programs": host["programs"] | {"bwrap": None}}
    assert "could not read its program bwrap" in refusal(signer, smoke, host=unread)


@pytest.mark.parametrize(
    "key, network, layers", [("battery", "off", LAYERS), ("batteryProxyOnly", "proxy-only", LAYERS + PROXY_LAYERS)]
)
def test_a_smoke_needs_the_whole_battery(signer, smoke, key, network, layers):
    def with_report(**changes):
        return refusal(signer, smoke, **{key: smoke[key] | changes})

    probes = smoke[key]["probes"]
    for other in (None, smoke["batteryProxyOnly" if key == "battery" else "battery"]):
        assert f"lacks the report of the deny battery with the network {network}" in refusal(signer, smoke, **{key: other})
    assert "ran on another build" in with_report(supervisorBuildId=OTHER_HASH)
    assert "not every probe" in with_report(holds=False)
    assert "not every probe" in with_report(probes=[*probes, {"layer": "seccomp", "verdict": "skipped"}])
    for layer in layers:
        assert f"({network}) has no probe of the layer {layer}\n" in with_report(
            probes=[p for p in probes if p["layer"] != layer]
        )


def test_a_kernel_may_lack_landlock(signer, smoke):
    del smoke["hash"]
    smoke["battery"]["probes"].append({"layer": "landlock", "verdict": "skipped"})
    signer.put("smoke", seal(smoke))
    assert signer.attest()["statement"]["smoke"]["status"] == "GO"


def test_a_smoke_needs_each_receipt(signer, smoke):
    for i, (op, status) in enumerate(RECEIPTS):
        others = smoke["receipts"][:i] + smoke["receipts"][i + 1 :]
        assert f"lacks a receipt for {op} with the status {status}" in refusal(signer, smoke, receipts=others)


def test_the_receipts_must_be_the_hosts_own(signer, smoke, host):
    altered = copy.deepcopy(smoke["receipts"])
    altered[2]["record"]["exitCode"] = 0
    assert "receipts[2]: its signature does not hold" in refusal(signer, smoke, receipts=altered)
    for field in ("operationManifestHash", "supervisorBuildId"):
        reports = {key: smoke[key] | {field: OTHER_HASH} for key in ("host", "battery", "batteryProxyOnly")}
        assert "receipts[0]: it is from another build or policy" in refusal(signer, smoke, **reports)
    signer.make_up_smoke(host)  # The host now has another key.
    assert "which is not a trusted one" in refusal(signer, smoke)


def test_an_old_smoke_is_refused_and_cannot_be_given_a_new_date(signer, host):
    signer.make_up_smoke(host, days_ago(6.9))
    assert signer.attempt().returncode == 0
    old = signer.make_up_smoke(host, days_ago(7.1))
    assert "not within the 7 days before the signing" in signer.refusal()
    assert "it is not from the smoke that began at this startedAt" in refusal(signer, old, startedAt=days_ago(0))


def test_the_host_must_have_launchers_off_and_the_signers_rules(signer, smoke, host):
    assert "launchers_allowed" in refusal(signer, smoke, host=host | {"launchers": True})
    assert "has another policy/cutover.json" in refusal(signer, smoke, host=host | {"cutoverRulesHash": OTHER_HASH})


def test_only_the_named_approvers_fill_the_approvals(signer):
    signer.put("approvals", [*signer.approvals[:2], signer.approvals[2] | {"approver": "anybody"}])
    said = signer.refusal()
    assert "anybody is not an approver that the policy names" in said and "The approval of test-security is missing" in said


def test_the_shipped_rules_name_the_approvers_of_the_decision_record():
    assert json.loads((CHECKOUT / "policy/cutover.json").read_text())["approvers"] == ["AlexD", "Paul", "Eusden"]


@pytest.mark.parametrize(
    "paper, cause",
    [
        ([], "The approval of the role security is missing"),
        ([{"role": "security", "aprover": "a"}], 'did you mean "approver"'),
        ({}, "expected an array"),
    ],
)
def test_it_refuses_approvals_that_fall_short(signer, paper, cause):
    signer.put("approvals", paper)
    assert cause in signer.refusal()


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("--receipt-key receipt.pub", "", "--receipt-key is missing"),
        ('--ci-run "$RUN_ID"', "", "give either --ci-run or --ci"),
        ('"$RUN_ID"', "1 --ci ci.json", "give either --ci-run or --ci"),
        ('"$RUN_ID"', "../1", "--ci-run"),
        ("attestation.key", "no.key", "no.key"),
    ],
)
def test_a_mistake_in_the_options_is_named_before_github_is_asked(signer, old, new, cause):
    signer.command = signer.command.replace(old, new)
    signer.github.requests.clear()
    assert cause in signer.refusal() and signer.github.requests == []


def use_ci_file(signer, host, **changes):
    """The options are those of version 0.1.0."""
    options = "--key attestation.key --smoke smoke.json --ci ci.json --approvals approvals.json"
    signer.command = f"sandboxctl attest {options} > cutover-attestation.json"
    signer.put("ci", CI_FILE | {"headSha": host["commit"]} | changes)
    signer.github.requests.clear()


def test_a_verdict_from_a_file_is_signed_but_opens_no_gate(signer, host):
    use_ci_file(signer, host)
    done = signer.attempt()
    assert (done.returncode, signer.github.requests) == (0, []) and "will not open the gate" in done.stderr
    signer.install(signer.sandbox, json.loads(done.stdout))
    assert signer.sandbox.run(["true"])["cutover"] == {
        "status": "NO_GO",
        "reasons": ["ci_not_verified", "host_smoke_not_verified"],
    }


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"conclusion": "failure"}, "ci_not_green"),
        ({"conclusion": ""}, "has not ended"),
        ({"jobs": []}, "The CI job tests did not succeed"),
        ({"jobs": None}, "not the output of `gh run view"),
    ],
)
def test_a_file_with_a_bad_verdict_is_not_signed(signer, host, changes, cause):
    use_ci_file(signer, host, **changes)
    assert cause in signer.refusal()

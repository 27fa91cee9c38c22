"""`sandboxctl attest` asks GitHub for the CI verdict. Here GitHub is the mock in harness/github.py."""

import contextlib
import socket
import subprocess

import pytest

from harness.attesting import Signer
from harness.github import REPOSITORY, RUN_ID, TOKEN, WORKFLOW, Answer, GitHub, error

OTHER_COMMIT = "f" * 40


@pytest.fixture(scope="module")
def host(shared_sandbox):
    return shared_sandbox.control({"control": "health"})["checks"]["hostPrimitives"] | {"launchers": False}


@pytest.fixture
def signer(sandbox, tmp_path, host):
    signer = Signer(sandbox, tmp_path)
    signer.make_up_smoke(host | {"cutoverRulesHash": signer.rules_hash()})
    return signer


@pytest.fixture
def github(signer):
    return signer.github


def verdict(signer):
    return signer.attest()["statement"]["ci"]


def test_the_verdict_is_what_github_said(signer, github, host):
    assert verdict(signer) == {
        "provider": "github-actions",
        "source": "api",
        "apiUrl": github.url,
        "repository": REPOSITORY,
        "workflow": WORKFLOW,
        "run": github.run["html_url"],
        "attempt": 1,
        "commit": host["commit"],
        "conclusion": "success",
        "checks": {"tests": "success"},
    }


def test_a_path_with_a_ref_and_a_name_in_other_letters_are_the_same(signer, github):
    github.run |= {"path": f"{WORKFLOW}@main", "repository": {"full_name": REPOSITORY.upper()}}
    assert verdict(signer)["conclusion"] == "success"


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"head_repository": {"full_name": "stranger/test-repository", "fork": True}}, 'a fork, "stranger/test-repository"'),
        ({"head_repository": None}, "the code of a fork"),
        ({"repository": {"full_name": "test-owner/other"}}, 'it belongs to "test-owner/other"'),
        ({"path": f"{WORKFLOW}.old.yml"}, f"not of {WORKFLOW}"),
        ({"event": "pull_request"}, "use the run of a push"),
        ({"status": "in_progress", "conclusion": None}, "has not ended yet"),
        ({"conclusion": "cancelled"}, "The CI run ended as cancelled"),
        ({"head_sha": OTHER_COMMIT}, 'its job "tests" tested another commit'),
    ],
)
def test_a_run_that_vouches_for_something_else_is_refused(signer, github, changes, cause):
    github.run |= changes
    assert cause in signer.refusal()


def test_a_green_run_of_another_commit_is_refused(signer, github, host):
    github.pass_commit(OTHER_COMMIT)
    assert f"CI tested the commit {OTHER_COMMIT}, but the build is of {host['commit']}" in signer.refusal()


@pytest.mark.parametrize(
    "conclusions", [["skipped"], ["neutral"], [None], [], ["success", "failure"], ["failure", "success"]], ids=str
)
def test_a_green_run_does_not_excuse_a_required_job(signer, github, conclusions):
    github.jobs.clear()
    for conclusion in conclusions:
        github.add_job("tests", conclusion)
    assert "The CI job tests did not succeed" in signer.refusal()


def test_a_job_that_is_not_required_may_be_skipped(signer, github):
    github.add_job("publish", "skipped")
    assert verdict(signer)["checks"] == {"tests": "success"}


def test_a_jobs_latest_attempt_counts(signer, github):
    github.run_again(tests="failure")
    assert "The CI job tests did not succeed: failure" in signer.refusal()
    github.run_again(tests="success")
    assert verdict(signer)["attempt"] == 3
    github.run_again(publish="success")
    github.jobs.reverse()
    assert verdict(signer)["attempt"] == 4


def test_a_re_run_that_starts_between_two_requests_is_noticed(signer, github):
    def start_again(answer):
        if "jobs" not in answer.body:
            as_it_was = Answer(200, dict(answer.body))
            github.run_again(publish=None)
            return as_it_was

    github.intercept = start_again
    assert "it was started again" in signer.refusal()


@pytest.fixture
def three_pages(github):
    for number in range(250):
        github.add_job(f"matrix ({number})", "success")


def test_every_page_of_jobs_is_read(signer, github, three_pages):
    github.jobs.reverse()
    assert verdict(signer)["checks"] == {"tests": "success"} and len(github.requests) == 4
    github.jobs.reverse()
    github.add_job("tests", "failure")
    assert "The CI job tests did not succeed: failure" in signer.refusal()


def test_a_list_that_ends_early_is_refused(signer, github, three_pages):
    github.intercept = lambda answer: Answer(answer.status, answer.body)
    assert "GitHub counts 251 jobs, but listed 100" in signer.refusal()


def test_pages_without_end_are_refused(signer, github):
    link = f'<{github.url}/repos/{REPOSITORY}/actions/runs/{RUN_ID}/jobs>; rel="next"'
    github.intercept = lambda answer: Answer(answer.status, answer.body, {"Link": link})
    assert "more than 50 pages" in signer.refusal()


def test_the_token_goes_to_no_other_server(signer, github):
    with contextlib.closing(GitHub()) as other:
        signer.env |= {"http_proxy": other.url, "no_proxy": "", "NO_PROXY": ""}
        for target in (f"{other.url}/jobs", f"{github.url}@{other.url.removeprefix('http://')}/jobs"):
            github.intercept = lambda answer: Answer(200, answer.body, {"link": f'<{target}>; rel="next"'})
            assert "the link to the next page leads away" in signer.refusal()
        github.intercept = lambda answer: error(301, "Moved Permanently", {"location": other.url})
        assert "a redirect, which is not followed" in signer.refusal()
        assert other.requests == []


@pytest.mark.parametrize("kind, status", [("primary", 403), ("secondary", 429)])
def test_it_waits_out_a_short_rate_limit_and_does_not_ask_meanwhile(signer, github, kind, status):
    def limit_after_the_run(answer):
        if len(github.requests) == 1:
            (github.exhaust_primary_limit if kind == "primary" else github.exceed_secondary_limit)(status, 2)
        if len(github.requests) == 2 and answer.status == 200:  # On a slow machine, the limit has already ended.
            return error(status, "rate limit", {"retry-after": "1"})

    github.intercept = limit_after_the_run
    done = signer.attempt()
    assert done.returncode == 0 and f"rate limit is reached (HTTP {status}); waiting" in done.stderr
    assert len(github.requests) == 3


@pytest.mark.parametrize("status", [403, 429])
def test_it_says_when_a_long_rate_limit_ends(signer, github, status):
    github.exhaust_primary_limit(status, 3600)
    assert f"rate limit is reached (HTTP {status}); try again in 3" in signer.refusal()
    github.exceed_secondary_limit(status, 151)
    assert "try again in 151 s" in signer.refusal() and len(github.requests) == 2


def test_a_rate_limit_that_names_no_time_gets_a_minute(signer, github, sandbox):
    github.exceed_secondary_limit(403, None)
    attest = sandbox.popen(
        ["sh", "-c", f"exec {signer.command}"], signer.env, cwd=signer.folder, stderr=subprocess.PIPE, text=True
    )
    assert "waiting 60 s" in attest.stderr.readline()


def test_a_servers_fault_is_tried_again(signer, github):
    github.intercept = lambda answer: Answer(502, b"<html>Bad Gateway</html>") if len(github.requests) == 2 else None
    assert verdict(signer)["conclusion"] == "success"


def test_the_retries_end(signer, github):
    github.intercept = lambda answer: error(429, "rate limit", {"retry-after": "1"})
    assert "try again in 1 s" in signer.refusal() and len(github.requests) == 5


@pytest.mark.parametrize(
    "variables, cause",
    [
        ({"GH_TOKEN": ""}, "a private repository needs a token in GH_TOKEN"),
        ({"GH_TOKEN": "", "GITHUB_TOKEN": "expired"}, "GitHub wants a valid token in GITHUB_TOKEN"),
        ({"GH_TOKEN": f"{TOKEN}\r\nX-Other: 1"}, "GH_TOKEN must"),
        ({"RUN_ID": "7"}, f"CI run 7: GitHub shows no such run in {REPOSITORY}"),
    ],
)
def test_a_wrong_token_or_run_is_named(signer, variables, cause):
    signer.env |= variables
    said = signer.refusal()
    assert cause in said and TOKEN not in said


def test_a_public_repository_needs_no_token(signer, github):
    github.private, signer.env["GH_TOKEN"] = False, ""
    assert verdict(signer)["conclusion"] == "success"


@pytest.mark.parametrize(
    "answer, cause",
    [
        (error(403, "Resource not accessible by personal access token"), "HTTP 403: Resource not accessible"),
        (error(400, "\x1b[2Jcleared\nforged line"), "HTTP 400"),
        (error(400, f"no use for {TOKEN}"), "repeated the token"),
        (Answer(200, b"<html>Sign in to this network</html>"), "not the JSON of GitHub's API"),
        (Answer(200, b" " * (17 << 20)), "more than 16 MiB"),
    ],
    ids=["permission", "escapes", "echo", "html", "huge"],
)
def test_a_strange_answer_gets_one_safe_line(signer, github, answer, cause):
    github.intercept = lambda _: answer
    said = signer.refusal()
    assert cause in said and said[:-1].isprintable() and TOKEN not in said and len(github.requests) == 1


def change_rules(signer, host, **changes):
    signer.put("policy/cutover", signer.rules | changes)
    signer.make_up_smoke(host | {"cutoverRulesHash": signer.rules_hash()})


def test_a_server_that_is_down_is_named(signer, host):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        change_rules(signer, host, github=signer.rules["github"] | {"apiUrl": url})
        assert f"{url}: Failed to connect" in signer.refusal()


def test_rules_without_github_have_no_default_address(signer, host):
    change_rules(signer, host, github=None)
    assert '--ci-run needs "github" in policy/cutover.json' in signer.refusal()

"""The manifest's "launchers": whether a request may start its program through env, timeout and their like."""

import json

import pytest

THROUGH_A_LAUNCHER = [
    ["env", "sh", "-c", "echo reached"],
    ["env", "WORD=reached", "printenv", "WORD"],
    ["timeout", "600", "sh", "-c", "echo reached"],
    ["nice", "sh", "-c", "echo reached"],
    ["nohup", "sh", "-c", "echo reached"],
    ["xargs", "sh", "-c", "echo reached"],
]
THROUGH_EXEC = {
    "looked for on PATH": ["sh", "-c", "echo reached"],
    "is outside both": ["/bin/sh", "-c", "echo reached"],
    "is an option": ["-S", "sh -c 'echo reached'"],
    "would set a variable": ["./WORD=x", "sh", "-c", "echo reached"],
    'holds ".."': ["/tmp/../bin/sh", "-c", "echo reached"],
    "give the whole path": ["../../bin/sh", "-c", "echo reached"],
}


def set_launchers(sandbox, allowed):
    with sandbox.manifest() as manifest:
        manifest["launchers"] = allowed


def assert_refused(result, cause):
    assert (result["status"], result["reason"], result["stdout"]) == ("denied", "executable_not_allowed", "")
    assert '"launchers": false' in result["message"] and cause in result["message"]


@pytest.mark.parametrize("argv", THROUGH_A_LAUNCHER, ids=" ".join)
def test_a_launcher_is_an_entry_point_until_the_manifest_says_otherwise(sandbox, argv):
    assert sandbox.run(argv)["stdout"] == "reached\n"
    set_launchers(sandbox, False)
    assert_refused(sandbox.run(argv), f"{argv[0]} only starts other programs")


@pytest.mark.parametrize("cause", THROUGH_EXEC)
def test_exec_is_no_launcher_then(sandbox, cause):
    set_launchers(sandbox, True)
    assert sandbox.run(["exec", *THROUGH_EXEC[cause]])["stdout"] == "reached\n"
    set_launchers(sandbox, False)
    assert_refused(sandbox.run(["exec", *THROUGH_EXEC[cause]]), cause)


@pytest.mark.parametrize("path", ["./bin/tool", "bin/tool", "/workspace/output/bin/tool"])
def test_exec_still_starts_a_program_in_the_workspace_and_launchers_stay_helpers(sandbox, path):
    set_launchers(sandbox, False)
    script = '#!/usr/bin/env sh\ntimeout 600 nice echo "$@"\n'
    sandbox.dispatch(sandbox.request("artifact_write", {"path": "bin/tool", "content": script, "executable": True}))
    assert sandbox.run(["exec", path, "-x", "A=b"], ["echo"], checkout=["bin/"])["stdout"] == "-x A=b\n"


def test_another_name_does_not_hide_a_launcher(sandbox, tmp_path):
    (tmp_path / "tool").symlink_to("/usr/bin/env")
    entry_points = {
        "renamed": "/usr/bin/env",
        "linked": str(tmp_path / "tool"),
        "wrapped": {"path": "/usr/bin/nice", "arguments": ["-n", "5"]},
        "matched": "/usr/bin/noh?p",
    }
    sandbox.add_runtime("aliases", {"entryPoints": entry_points, "uses": ["scripts"]})
    set_launchers(sandbox, False)
    for name in entry_points:
        assert_refused(sandbox.run([name, "sh", "-c", "echo reached"]), f"{name} only starts")


def test_the_host_lists_and_explains_only_what_it_would_run(sandbox, tmp_path):
    def listed():
        runtimes = json.loads(sandbox.ctl("runtimes", "--json", check=True).stdout)["runtimes"]
        return {path.rpartition("/")[2] for runtime in runtimes for path in runtime["entryPoints"]}

    before = listed()
    set_launchers(sandbox, False)
    assert before - listed() - {"npx"} == {"env", "nice", "nohup", "timeout", "xargs"}
    assert "npx" not in listed()
    assert sandbox.ctl("runtimes", "check", "exec").returncode == 0

    explained = sandbox.ctl("explain", "-", input=json.dumps(sandbox.exec_request(["env", "true"])))
    assert explained.returncode != 0 and '"launchers": false' in explained.stderr

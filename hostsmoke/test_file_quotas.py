"""The quotas on the number of files: as shipped, as the release left them, as a manifest states them, and on small disks."""

import os

import pytest

from disks import ext4_state, fill

MIB = 1 << 20
AREAS = ("output", "logs", "scratch")

MAKE_FILES = "for ($n = 0; open(my $file, '>', $n); $n++) {}"


def quotas(sandbox):
    return [os.statvfs(sandbox.root / "slots/0" / area).f_files for area in AREAS]


def quota_check(sandbox):
    primitives = sandbox.control({"control": "health"})["checks"]["hostPrimitives"]
    (check,) = (check for check in primitives["checks"] if check["name"] == "quota")
    return check | {"operable": primitives["operable"]}


def set_up(sandbox):
    sandbox.ctl("setup", "--storage-only", check=True)


def assert_works(sandbox):
    result = sandbox.run(["touch", "file"])
    assert (result["status"], result["cleanup"]["quotaReleased"]) == ("ok", True), result["message"]


@pytest.fixture(autouse=True)
def shipped_quotas_return(sandbox):
    sandbox.assert_nothing_left()
    sandbox.undo.callback(set_up, sandbox)


def test_a_host_with_the_released_quotas_works_and_is_told_how_to_raise_them(sandbox):
    with sandbox.manifest() as manifest:
        manifest["workspace"] |= {"outputMaxFiles": 32768, "scratchMaxFiles": 32768}
    set_up(sandbox)
    sandbox.override_file("operation-manifest.json", None)
    assert quotas(sandbox) == [32768, 4096, 32768]

    assert_works(sandbox)
    check = quota_check(sandbox)
    assert (check["status"], check["operable"]) == ("GO", True)
    assert "only 32768 files" in check["detail"] and "`sandboxctl setup`" in check["cure"] and "200000" in check["cure"]

    set_up(sandbox)
    assert quotas(sandbox) == [200000, 4096, 200000]
    assert os.statvfs(sandbox.root / "runs").f_files >= 800000
    assert quota_check(sandbox)["cure"] is None


def test_a_stated_count_stops_operations_until_it_is_in_force(sandbox):
    with sandbox.manifest() as manifest:
        manifest["workspace"]["outputMaxFiles"] = 100
    result = sandbox.run(["true"])
    assert result["reason"] == "host_not_ready"
    assert "room for 200000 files, and the policy gives it 100" in result["message"]
    assert quota_check(sandbox)["status"] == "NO_GO"

    set_up(sandbox)
    assert quotas(sandbox) == [100, 4096, 200000]
    assert_works(sandbox)
    result = sandbox.run(["perl", "-e", MAKE_FILES])
    assert result["reason"] == "workspace_quota_exceeded" and "100 files" in result["message"]


def test_a_quota_above_the_default_is_refused_unless_it_is_stated(sandbox):
    with sandbox.manifest() as manifest:
        manifest["workspace"]["scratchMaxFiles"] = 200001
    set_up(sandbox)
    assert_works(sandbox)

    sandbox.override_file("operation-manifest.json", None)
    result = sandbox.run(["true"])
    assert result["reason"] == "host_not_ready" and "scratch has room for 200001 files" in result["message"]


@pytest.mark.parametrize("inodes", [60_000, 400_000])
def test_an_ext4_disk_with_few_inodes_gets_lower_quotas_and_works(sandbox, inodes):
    with ext4_state(sandbox, "-N", str(inodes)):
        files = max(32768, os.statvfs(sandbox.root).f_files // 4)
        assert quotas(sandbox) == [files, 4096, files] and files < 200000
        assert_works(sandbox)
        check = quota_check(sandbox)
        assert (check["status"], check["cure"], check["operable"]) == ("GO", None, True)
        sandbox.assert_nothing_left()


def test_a_disk_with_fewer_inodes_free_than_the_default_quota_works(sandbox):
    """XFS makes inodes from free space, so taking the space is a quick way to take the inodes."""
    with sandbox.manifest() as manifest:
        manifest["workspace"] |= {"maxBytes": 24 * MIB, "outputMaxBytes": 8 * MIB, "logsMaxBytes": 8 * MIB}
    set_up(sandbox)
    fill(sandbox, leaving=48 * MIB)
    assert 32768 < os.statvfs(sandbox.root).f_ffree < 200000

    assert_works(sandbox)
    sandbox.assert_nothing_left()

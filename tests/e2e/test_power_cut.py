"""The guest loses power while operations write."""

import re

from guest.machine import Machine

RUN = ["--org", "org_test", "--run", "run_power_cut"]
LINES = 500_000

# One operation holds a slot with a file in it, while others replace an artifact again and again.
WORK = f"""
cd /var/lib/humanwork-sandbox
sandboxctl run --timeout 600000 -- python3 -c 'import time; open("left", "w").close(); time.sleep(500)' &
until ls slots/*/output/files/left; do sleep 0.1; done > /dev/null 2>&1
sync

for n in $(seq 100 999); do
    yes $n | head -n {LINES} > /tmp/artifact
    sandboxctl put {" ".join(RUN)} /tmp/artifact artifact > /dev/null 2>&1 && echo "saved $n"
    [ $n != 101 ] || until set -- runs/.staging/*; [ -e "$1" ] && echo "publishing"; do :; done &
done
"""

RECOVERED = "until [ \"$(sandboxctl list --leases --json)\" = '[]' ]; do sleep 0.2; done"


def test_after_a_power_cut_artifacts_are_whole_and_all_slots_return(vm: Machine) -> None:
    key = vm.run("cat", "/run/humanwork-sandbox/registry/receipt.pub").stdout
    work, said = vm.start(["timeout", "200", "sh", "-c", WORK]), ""
    while "publishing" not in said:
        piece = work.read()
        assert piece, said
        said += piece[1].decode()
    vm.hard_reset()

    vm.run("systemctl", "stop", "--quiet", "humanwork-sandbox-worker.service")  # Its standbys would hold slots.
    vm.run("timeout", "120", "sh", "-c", RECOVERED)
    assert vm.run("find", "/var/lib/humanwork-sandbox/slots", "-mindepth", "3").stdout == ""
    assert vm.run("cat", "/run/humanwork-sandbox/registry/receipt.pub").stdout == key

    lines, generation = vm.run("sh", "-c", f"sandboxctl get {' '.join(RUN)} artifact | uniq -c").stdout.split()
    assert int(lines) == LINES
    assert int(generation) >= int(re.findall(r"saved (\d+)", said)[-1])

    vm.run("systemctl", "start", "humanwork-sandbox-reclaim.service")
    assert vm.run("find", "/var/lib/humanwork-sandbox/runs/.staging", "-mindepth", "1").stdout == ""

# The deterministic tests. Passing them says nothing about whether any host is ready; see host-smoke.yml.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests: # policy/cutover.json requires a check of this name.
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Allow unprivileged user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run every test on Debian 12
        run: docker run --rm --init --privileged --volume "$PWD:/checkout" debian:12 /checkout/.ci/run
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: results
          path: build/results

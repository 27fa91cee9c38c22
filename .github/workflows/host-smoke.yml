# Whether a real host is ready. There is no path to green but a GO from that host: without a runner that can
# reach one, the job fails and says so, where a skipped job would count as a passed check.
name: Host smoke

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  readiness:
    # Set the variable to the label of a self-hosted runner on the sandbox host.
    runs-on: ${{ vars.SANDBOX_SMOKE_RUNNER || 'ubuntu-24.04' }}
    environment: sandbox-host
    timeout-minutes: 60
    steps:
      - name: Refuse a runner that is not a sandbox host
        if: runner.environment != 'self-hosted'
        run: |
          echo "::error title=NO_GO::This runner is not an eligible host. Set the variable SANDBOX_SMOKE_RUNNER."
          exit 1
      - name: Smoke
        env:
          SANDBOX_WORKER_URL: ${{ vars.SANDBOX_WORKER_URL || 'http://127.0.0.1:8080' }}
          SANDBOX_WORKER_TOKEN: ${{ secrets.SANDBOX_WORKER_TOKEN }}
          ALLOW_NO_GO: "0"
        run: humanwork-sandbox-smoke --output smoke.json
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: smoke
          path: smoke.json
          if-no-files-found: ignore

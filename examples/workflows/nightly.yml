# Every night on Firebase Test Lab, judged against the nights before and the pinned baseline.
# The first night has nothing to compare with: run `dgcloud accept --reason "First version"`, and commit what it writes.
name: Nightly benchmark
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

concurrency: nightly-benchmark
permissions:
  contents: read
  id-token: write # For workload identity: no Google key is stored.
  issues: write # For the alert.

jobs:
  benchmark:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          fetch-depth: 0 # A changed model takes turns with the version that last passed.
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.GCP_WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GCP_SERVICE_ACCOUNT }}
      - id: gate
        uses: your-org/dgcloud@main # Where you keep dgcloud.
        with:
          devices: pixel-set
          dashboard: true
        env:
          DGCLOUD_HISTORY: ${{ vars.DGCLOUD_HISTORY }} # Such as gs://team/benchmarks. It outlasts the Actions cache.
      - if: ${{ !cancelled() && steps.gate.outputs.dashboard }}
        uses: actions/upload-artifact@v6
        with:
          name: dashboard
          path: ${{ steps.gate.outputs.dashboard }}
      # Every night that does not pass fails the job, but only a new failure alerts. So does a night with no answer.
      - name: Alert
        if: always() && steps.gate.outputs.failure != 'none' && steps.gate.outputs.failure != 'known'
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          RUN_URL: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
        run: gh issue create --title "The nightly benchmark has a new failure" --body "The report is at $RUN_URL"

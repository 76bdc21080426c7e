# Every night on AWS Device Farm. docs/farms/aws.md has the role's policies.
name: Nightly benchmark on AWS
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

concurrency: nightly-benchmark-aws
permissions:
  contents: read
  id-token: write # For web identity: no AWS key is stored.

jobs:
  benchmark:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          fetch-depth: 0 # A changed model takes turns with the version that last passed.
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.AWS_BENCHMARK_ROLE_ARN }}
          aws-region: us-west-2
          role-duration-seconds: 10800 # Longer than the job, so that its runs can still be cancelled.
      - uses: your-org/dgcloud@main # Where you keep dgcloud.
        with:
          devices: pixel-set # `dgcloud init --farm aws` writes it.
        env:
          DGCLOUD_HISTORY: ${{ vars.DGCLOUD_HISTORY }} # Such as s3://team/benchmarks. It outlasts the Actions cache.

# A pull request's models against those of its base, interleaved on the same phones, on Firebase Test Lab.
name: Model comparison
on:
  pull_request:
    # Add the folders of your input files, labels and libraries.
    paths: ["models/**", "**.onnx", "**.ort", "**.tflite", "**.pt", "**.ptl", "**.pte", "**.gguf", "**.litertlm",
            "dgcloud*", "dgcloud-accepted/**"]

concurrency:
  group: model-comparison-${{ github.ref }}
  cancel-in-progress: true
permissions:
  contents: read
  id-token: write # For workload identity: no Google key is stored.
  pull-requests: write # For the comment.

jobs:
  compare:
    # A fork's pull request gets no identity token.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          fetch-depth: 2 # The merge commit and its first parent, which is the base.
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.GCP_WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GCP_SERVICE_ACCOUNT }}
      - uses: your-org/dgcloud@main # Where you keep dgcloud.
        with:
          devices: pixel-set
          against: HEAD^
          history: read
          comment: true
        env:
          DGCLOUD_HISTORY: ${{ vars.DGCLOUD_HISTORY }} # The nightly's shared history, if it has one.

# A release goes out only if its models are no worse than the last release's. Any exit code but 0 blocks it.
name: Release gate
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          fetch-depth: 0
      - id: last
        run: |
          tag=$(git describe --tags --abbrev=0 --match 'v*' HEAD^)
          echo "tag=$tag" >> "$GITHUB_OUTPUT"
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.GCP_WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GCP_SERVICE_ACCOUNT }}
      - uses: your-org/dgcloud@main # Where you keep dgcloud.
        with:
          devices: pixel-set
          against: ${{ steps.last.outputs.tag }}
          history: read
        env:
          DGCLOUD_HISTORY: ${{ vars.DGCLOUD_HISTORY }} # The nightly's shared history, if it has one.
          # Optional: without these, a throwaway key signs the APKs.
          DGCLOUD_KEYSTORE_BASE64: ${{ secrets.DGCLOUD_KEYSTORE_BASE64 }}
          DGCLOUD_KEYSTORE_PASSWORD: ${{ secrets.DGCLOUD_KEYSTORE_PASSWORD }}

  publish:
    needs: gate
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}

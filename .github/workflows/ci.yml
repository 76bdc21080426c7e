name: CI
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # A test installs each release from git.
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - uses: mamba-org/setup-micromamba@v3
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/dgcloud-ci
            ~/.cache/dgcloud-tests
            ~/.gradle/caches
          key: checks-${{ hashFiles('.ci/*', 'pyproject.toml', 'android-harness/**', 'gradle/**') }}
          restore-keys: checks-
      - run: .ci/run
        env:
          ANDROID_HOME: "" # So that the SDK which dgcloud assembles is the one tested here.
          ANDROID_SDK_ROOT: ""

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, python: "3.13" }
          - { os: windows-latest, python: "3.12" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - run: pip install ".[dev]"
      - run: dgcloud submit examples/classifier.onnx
      - run: dgcloud build examples/classifier.onnx --out "$RUNNER_TEMP/apks"
      - run: pytest -m "not android" --numprocesses=auto
        env:
          DGCLOUD_TEST_MAY_SKIP: "1" # The Secret Service and Android's tools are tested on Linux.

  emulator:
    name: Default libraries, with the real SDK, on an emulator
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - uses: mamba-org/setup-micromamba@v3
      - name: Make a model for each runtime, and build every APK
        run: |
          . .ci/setup
          dirname "$(command -v dgcloud)" >> "$GITHUB_PATH"
          python -m tests.support.e2e.every_runtime "$RUNNER_TEMP/suite"
          dgcloud build --config "$RUNNER_TEMP/suite/dgcloud.toml" --out "$RUNNER_TEMP/apks"
      - name: Let the emulator use KVM
        run: sudo chmod 666 /dev/kvm
      - uses: reactivecircus/android-emulator-runner@v2
        with:
          api-level: 35
          arch: x86_64
          disk-size: 4G
          script: dgcloud submit --config "$RUNNER_TEMP/suite/dgcloud.toml" --devices adb

  action:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: ./
        with:
          against: HEAD
          history: none
          allow-inconclusive: true
          arguments: examples/classifier.onnx

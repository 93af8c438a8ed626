name: ci

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  run:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 35
    steps:
      - uses: actions/checkout@v4
        with:
          # The API is compared with the release's commit.
          fetch-depth: 0
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: sudo apt-get update && sudo apt-get install --yes valgrind
      - run: .ci/run

  deep:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        part: [tests, cross_checks, records, planted_bugs, unplanned_bugs, benchmarks]
    steps:
      - uses: actions/checkout@v4
        with:
          # The benchmarks build the release's commit.
          fetch-depth: 0
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: .ci/deep ${{ matrix.part }}

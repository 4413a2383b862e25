name: Test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: python:3.11-bookworm  # Ubuntu has Chromium only as a snap
      options: --init --shm-size=4g
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run

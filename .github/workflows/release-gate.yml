name: Release gate

on:
  push:
    tags: ["v*"]
  workflow_dispatch:
    inputs:
      soak:
        description: The soak's length, in runs (1000) or minutes (30m)
        default: "1000"
  workflow_call:
    inputs:
      soak:
        type: string
        required: true

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: make gate
        env:
          ARGS: --chaos-stack=docker --chaos-soak=${{ inputs.soak || '1000' }} --chaos-report=chaos-report
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: chaos-report
          path: chaos-report
          retention-days: 14

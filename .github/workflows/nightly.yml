name: Nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Each night's soak has a new seed, and meets the newest release of every dependency.
  gate:
    uses: ./.github/workflows/release-gate.yml
    with:
      soak: 45m

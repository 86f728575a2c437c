name: Set up
description: Python, micromamba, and the chaos stack's official images.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
    - name: Install the project, and the servers that chaos tests start
      shell: bash
      run: |
        make install
        micromamba create -y -q -p "$RUNNER_TEMP/tools" --override-channels -c conda-forge temporalio-cli seaweedfs
        ln -s "$RUNNER_TEMP"/tools/bin/{temporal,weed} .venv/bin/
        echo "$PWD/.venv/bin" >>"$GITHUB_PATH"
    - name: Pull the images
      shell: bash
      run: docker compose --file compose/compose.yaml pull --quiet

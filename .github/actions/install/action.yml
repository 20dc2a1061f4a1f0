name: Install reprogrid
description: Put reprogrid on the PATH of a self-hosted runner that has Python 3.11 or newer.
runs:
  using: composite
  steps:
    # SDK environments are not installed here. They stay in the runner's ~/.cache/reprogrid.
    - shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/venv"
        "$RUNNER_TEMP/venv/bin/pip" install --quiet .
        echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"

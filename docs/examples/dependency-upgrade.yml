# Copy this to .github/workflows/ in your project, and set the variable REPROGRID_SOURCE.
# See docs/guides/projects.md.
name: Dependency upgrade

on:
  pull_request:
    paths: [uv.lock]

permissions:
  contents: read

concurrency:
  group: dependency-upgrade-${{ github.event.number }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  # This job runs the new packages' code, so it has no secret and can write nothing.
  signoff:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      # GitHub checks out the pull request's merge commit, whose first parent is the target branch.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - name: Install reprogrid
        env:
          SOURCE: ${{ vars.REPROGRID_SOURCE }}
        run: pipx install "${SOURCE:?set the variable REPROGRID_SOURCE}"
      - name: Sign off
        run: |
          status=0
          reprogrid signoff --baseline 'HEAD^1:uv.lock' --candidate uv.lock --results "$RUNNER_TEMP/signoff" \
            -o "$RUNNER_TEMP/signoff/signoff.md" -o "$RUNNER_TEMP/signoff/signoff.html" \
            -o "$RUNNER_TEMP/signoff/junit.xml" -- python -m pytest || status=$?
          cat "$RUNNER_TEMP/signoff/signoff.md" >> "$GITHUB_STEP_SUMMARY" || true
          exit "$status"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: signoff
          path: ${{ runner.temp }}/signoff
          overwrite: true

  # This job can comment, and runs nothing from the pull request. A fork's token cannot comment.
  comment:
    needs: signoff
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
        continue-on-error: true
        with:
          name: signoff
      # An earlier commit's go must not stay on the pull request.
      - name: Comment
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.number }}
        run: |
          [[ -s signoff.md ]] || echo "The sign-off ended without a decision. See its job's log." > signoff.md
          gh pr comment "$NUMBER" --body-file signoff.md --edit-last --create-if-none

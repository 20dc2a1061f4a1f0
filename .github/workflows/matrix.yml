# Runs on self-hosted machines. Add no trigger that a pull request can cause. See docs/guides/ci.md.
name: Matrix

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      sdk:
        description: Only this SDK. Empty means the variable REPROGRID_SDKS, or else all.
        type: string
      shards:
        description: At most so many jobs per runner label
        type: string

permissions:
  contents: read

concurrency:
  group: matrix

defaults:
  run:
    shell: bash

env:
  SDKS: ${{ inputs.sdk || vars.REPROGRID_SDKS }}
  SHARDS: ${{ inputs.shards || vars.REPROGRID_SHARDS || '1' }}
  LABELS: ${{ vars.REPROGRID_LABELS }}

jobs:
  plan:
    # A repository without runners would otherwise queue for a day, every night.
    if: github.event_name != 'schedule' || vars.REPROGRID_LABELS != ''
    runs-on: [self-hosted, linux, reprogrid-cpu]
    timeout-minutes: 20
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - id: plan
        name: Plan the jobs
        run: |
          IFS=', ' read -ra sdks <<< "$SDKS"
          matrix=$(reprogrid ci-plan "${sdks[@]/#/--sdk=}" --labels="$LABELS" --shards="$SHARDS")
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  run:
    name: ${{ matrix.name }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.labels }}
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - name: Run the cells
        env:
          ARGUMENTS: ${{ matrix.arguments }}
        run: |
          mapfile -t arguments <<< "$ARGUMENTS"
          reprogrid run --strict --results="$RUNNER_TEMP/ledger" "${arguments[@]}"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: ledger-${{ matrix.name }}
          path: ${{ runner.temp }}/ledger
          overwrite: true

  report:
    needs: [plan, run]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: [self-hosted, linux, reprogrid-cpu]
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - uses: actions/download-artifact@v8
        with:
          pattern: ledger-*
          path: ${{ runner.temp }}/ledger
      - name: Write the joined report
        run: |
          mkdir -p "$RUNNER_TEMP/report"
          reprogrid report --results="$RUNNER_TEMP/ledger" --format=html -o "$RUNNER_TEMP/report/report.html"
          reprogrid report --results="$RUNNER_TEMP/ledger" --format=junit -o "$RUNNER_TEMP/report/junit.xml"
          reprogrid report --results="$RUNNER_TEMP/ledger" --format=markdown -o "$RUNNER_TEMP/report/report.md"
          cat "$RUNNER_TEMP/report/report.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        with:
          name: report
          path: ${{ runner.temp }}/report
          overwrite: true
      - name: Check that every planned cell was measured
        run: |
          IFS=', ' read -ra sdks <<< "$SDKS"
          reprogrid ci-check "${sdks[@]/#/--sdk=}" --labels="$LABELS" --results="$RUNNER_TEMP/ledger"

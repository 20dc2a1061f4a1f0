# Runs on self-hosted machines. Add no trigger that a pull request can cause. See docs/guides/ci.md.
name: Sign-off
run-name: Sign off ${{ inputs.sdk }} ${{ inputs.candidate }} against ${{ inputs.baseline }}

on:
  workflow_dispatch:
    inputs:
      sdk:
        description: The SDK, such as onnxruntime
        type: string
        required: true
      candidate:
        description: A version, or the path of a wheel that every runner can read
        type: string
        required: true
      baseline:
        description: The release to compare it with
        type: string
        required: true
      waive:
        description: Scenarios to waive, with commas between them
        type: string

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  SDK: ${{ inputs.sdk }}
  CANDIDATE: ${{ inputs.candidate }}
  BASELINE: ${{ inputs.baseline }}
  WAIVE: ${{ inputs.waive }}
  LABELS: ${{ vars.REPROGRID_LABELS }}

jobs:
  plan:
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
          matrix=$(reprogrid ci-plan --sdk="$SDK" --labels="$LABELS")
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  measure:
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
      # The ledger outlives the job, so that running the workflow again cannot erase a failure.
      - name: Measure this device's pairs
        env:
          DEVICE: ${{ matrix.device }}
        run: |
          status=0
          reprogrid signoff --candidate="$CANDIDATE" --baseline="$BASELINE" --device="$DEVICE" \
            --results="$RUNNER_TOOL_CACHE/reprogrid-signoff" -- "$SDK" || status=$?
          # One runner sees a part. Its go, no-go or incomplete is not the decision.
          [[ $status == [013] ]]
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: ledger-${{ matrix.name }}-${{ github.run_attempt }}
          path: ${{ runner.tool_cache }}/reprogrid-signoff
          if-no-files-found: error

  # Starts only if every ledger arrived: a lost one may hold a failure.
  decide:
    needs: measure
    runs-on: [self-hosted, linux, reprogrid-cpu]
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - uses: actions/download-artifact@v8
        with:
          pattern: ledger-*
          path: ${{ runner.temp }}/ledgers
      - name: Join the ledgers
        run: |
          mkdir -p "$RUNNER_TOOL_CACHE/reprogrid-signoff"
          find "$RUNNER_TEMP/ledgers" -name cells.jsonl -printf '%h\0' |
            xargs -0 -n 1 cp -r -t "$RUNNER_TOOL_CACHE/reprogrid-signoff"
      - name: Decide
        run: |
          IFS=', ' read -ra waivers <<< "$WAIVE"
          status=0
          reprogrid signoff --candidate="$CANDIDATE" --baseline="$BASELINE" "${waivers[@]/#/--waive=}" \
            --results="$RUNNER_TOOL_CACHE/reprogrid-signoff" -o "$RUNNER_TEMP/signoff/signoff.md" \
            -o "$RUNNER_TEMP/signoff/signoff.html" -o "$RUNNER_TEMP/signoff/signoff.json" -- "$SDK" || status=$?
          cat "$RUNNER_TEMP/signoff/signoff.md" >> "$GITHUB_STEP_SUMMARY"
          exit "$status"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: signoff
          path: ${{ runner.temp }}/signoff
          overwrite: true

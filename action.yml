name: signoff check
description: Says what a pull request's tests prove, which expectations it changes, and what got worse.
inputs:
  base:
    description: The commit to compare with. Check out the whole history, with `fetch-depth` 0.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  require-proof:
    description: Also fail code that no test proves.
    default: "false"
  fail-on-changed:
    description: Fail if expectations changed. Otherwise that is only a warning.
    default: "false"
  suite:
    description: The command that runs the tests, if it is not found.
    default: ""
  setup:
    description: The command that installs the dependencies, if it is not found.
    default: ""
outputs:
  verdict:
    description: One of ok, changed and failed.
    value: ${{ steps.check.outputs.verdict }}
  report:
    description: The path of the report in Markdown.
    value: ${{ steps.check.outputs.report }}
runs:
  using: composite
  steps:
    - name: Install signoff
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/signoff"
        "$RUNNER_TEMP/signoff/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Check the change
      id: check
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        REQUIRE_PROOF: ${{ inputs.require-proof }}
        FAIL_ON_CHANGED: ${{ inputs.fail-on-changed }}
        SUITE: ${{ inputs.suite }}
        SETUP: ${{ inputs.setup }}
      run: |
        report=$RUNNER_TEMP/signoff-check.md code=0
        options=(--markdown ${BASE:+"--base=$BASE"} ${SUITE:+"--suite=$SUITE"} ${SETUP:+"--setup=$SETUP"})
        if [ "$REQUIRE_PROOF" = true ]; then options+=(--require-proof); fi
        "$RUNNER_TEMP/signoff/bin/signoff" check HEAD "${options[@]}" >"$report" || code=$?
        cat "$report" >>"$GITHUB_STEP_SUMMARY"
        case $code in 0) verdict=ok ;; 4) verdict=changed ;; *) verdict=failed ;; esac
        printf 'verdict=%s\nreport=%s\n' "$verdict" "$report" >>"$GITHUB_OUTPUT"
        if [ "$code" = 4 ] && [ "$FAIL_ON_CHANGED" != true ]; then code=0; fi
        exit "$code"

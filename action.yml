name: dgcloud
description: Benchmark ML models on real Android phones, and gate on the result.

inputs:
  devices:
    description: Device sets of dgcloud.toml, separated by spaces or lines.
    default: host
  gate:
    description: Whether to judge the results.
    default: "true"
  against:
    description: A git revision that holds the baseline models. It must have been fetched.
    default: ""
  changed-only:
    description: Whether to leave out the cases that have not changed since `against`.
    default: "false"
  arguments:
    description: Further arguments of `dgcloud submit`. A line holds one argument, or flags with their values.
    default: ""
  extras:
    description: Host runtimes to install beside those that the models need, such as `litert,torch`; or `none`.
    default: ""
  history:
    description: Whether to keep runs in the Actions cache, and in the shared history if one is set - `save`, `read` or `none`.
    default: save
  history-name:
    description: Sets apart the histories of jobs that have the same devices and matrix values.
    default: ""
  allow-inconclusive:
    description: Whether an inconclusive gate lets the job pass.
    default: "false"
  comment:
    description: Whether to keep the report in one comment on the pull request. The job needs to be allowed to write to pull requests.
    default: "false"
  github-token:
    description: The token that writes the comment.
    default: ${{ github.token }}
  dashboard:
    description: Whether to write the dashboard of the history, whatever the verdict.
    default: "false"
  artifact:
    description: The name of the artifact that takes the reports and logs. In a matrix, the default gains the leg's number.
    default: dgcloud-report
  working-directory:
    description: The folder that holds dgcloud.toml.
    default: .

outputs:
  exit-code:
    description: The exit code of `dgcloud submit`.
    value: ${{ steps.submit.outputs.exit-code }}
  failure:
    description: Whether the run failed in a way that is `new` to this job or `known` to it, or else `none`.
    value: ${{ steps.submit.outputs.failure }}
  reports:
    description: The folder with report.html, report.md, junit.xml, results.csv and results.json.
    value: ${{ runner.temp }}/dgcloud-reports
  dashboard:
    description: The folder with the dashboard's index.html, if it was written.
    value: ${{ steps.submit.outputs.dashboard }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        update-environment: false

    - id: install
      name: Install dgcloud
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: bash "$GITHUB_ACTION_PATH/.github/action/install.sh"
    # A lost runner or the step's own time-out runs no later step, and must not leave the last push's verdict standing.
    - id: comment-start
      name: Withdraw the comment's last verdict
      if: inputs.comment && inputs.comment != 'false'
      continue-on-error: true
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        LD_LIBRARY_PATH: ${{ steps.install.outputs.library-path }}
        COMMENT: ${{ inputs.comment }}
        COMMENT_TOKEN: ${{ inputs.github-token }}
        DEVICES: ${{ inputs.devices }}
        HISTORY_NAME: ${{ inputs.history-name }}
        WORKING_DIRECTORY: ${{ inputs.working-directory }}
        MATRIX: ${{ toJSON(matrix) }}
      run: exec "$PYTHON" -I "$GITHUB_ACTION_PATH/.github/action/comment.py" start
    - id: prepare
      name: Install the models' runtimes
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        LD_LIBRARY_PATH: ${{ steps.install.outputs.library-path }}
        DGCLOUD_CACHE: ${{ runner.temp }}/dgcloud-cache
        DEVICES: ${{ inputs.devices }}
        GATE: ${{ inputs.gate }}
        AGAINST: ${{ inputs.against }}
        CHANGED_ONLY: ${{ inputs.changed-only }}
        ARGUMENTS: ${{ inputs.arguments }}
        HISTORY: ${{ inputs.history }}
        HISTORY_NAME: ${{ inputs.history-name }}
        DASHBOARD: ${{ inputs.dashboard }}
        EXTRAS: ${{ inputs.extras }}
        ARTIFACT: ${{ inputs.artifact }}
        MATRIX: ${{ toJSON(matrix) }}
        JOB_INDEX: ${{ strategy.job-index }}
      run: exec "$PYTHON" "$GITHUB_ACTION_PATH/.github/action/steps.py" prepare
    # By default it would replace the job's JAVA_HOME, PATH and ~/.m2/settings.xml, and add to MAVEN_ARGS.
    - id: java
      if: inputs.devices != 'host' && steps.prepare.outputs.has-jdk == 'false'
      uses: actions/setup-java@v5
      with:
        distribution: temurin
        java-version: "17"
        set-default: false
        settings-path: ${{ runner.temp }}/dgcloud-maven
        show-download-progress: true

    # Not the whole cache folder: the signed models stay out. With the same throwaway key, farms skip an unchanged upload.
    - id: harness
      name: Restore the built harness
      if: inputs.devices != 'host'
      uses: actions/cache/restore@v5
      with:
        path: |
          ${{ runner.temp }}/dgcloud-cache/harness
          ${{ runner.temp }}/dgcloud-cache/keys
          ${{ runner.temp }}/dgcloud-cache/signer
        key: ${{ steps.prepare.outputs.harness-prefix }}${{ steps.prepare.outputs.runtimes }}-${{ strategy.job-index }}-${{ hashFiles('**/dgcloud.toml', '**/*.aar') }}
        restore-keys: |
          ${{ steps.prepare.outputs.harness-prefix }}${{ steps.prepare.outputs.runtimes }}-
          ${{ steps.prepare.outputs.harness-prefix }}
    - id: history
      name: Restore the history
      if: inputs.history != 'none'
      uses: actions/cache/restore@v5
      with:
        path: ${{ inputs.working-directory }}/.dgcloud
        key: ${{ steps.prepare.outputs.history-key }}
        restore-keys: ${{ steps.prepare.outputs.history-prefix }}

    # `exec`, because the runner signals only the step's own process.
    - id: submit
      name: Measure
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        LD_LIBRARY_PATH: ${{ steps.install.outputs.library-path }}
        DGCLOUD_CACHE: ${{ runner.temp }}/dgcloud-cache
        OWN_JDK: ${{ steps.java.outputs.path }}
        DEVICES: ${{ inputs.devices }}
        GATE: ${{ inputs.gate }}
        AGAINST: ${{ inputs.against }}
        CHANGED_ONLY: ${{ inputs.changed-only }}
        ARGUMENTS: ${{ inputs.arguments }}
        HISTORY: ${{ inputs.history }}
        DASHBOARD: ${{ inputs.dashboard }}
        ALLOW_INCONCLUSIVE: ${{ inputs.allow-inconclusive }}
      run: exec "$PYTHON" "$GITHUB_ACTION_PATH/.github/action/steps.py" measure

    # Jobs outlive a kill or a farm's outage, and nobody will resume them on this runner.
    - id: cancel
      name: Cancel the farm's jobs
      if: always() && (steps.submit.outcome == 'failure' || steps.submit.outcome == 'cancelled')
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        LD_LIBRARY_PATH: ${{ steps.install.outputs.library-path }}
      run: exec "$PYTHON" "$GITHUB_ACTION_PATH/.github/action/steps.py" cancel

    # With the runner's own Python, if dgcloud's could not be installed.
    - id: comment-finish
      name: Comment on the pull request
      if: always() && inputs.comment && inputs.comment != 'false'
      continue-on-error: true
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        LD_LIBRARY_PATH: ${{ steps.install.outputs.library-path }}
        COMMENT: ${{ inputs.comment }}
        COMMENT_TOKEN: ${{ inputs.github-token }}
        DEVICES: ${{ inputs.devices }}
        HISTORY_NAME: ${{ inputs.history-name }}
        WORKING_DIRECTORY: ${{ inputs.working-directory }}
        MATRIX: ${{ toJSON(matrix) }}
        RUN_ID: ${{ steps.submit.outputs.run-id }}
        EXIT_CODE: ${{ steps.submit.outputs.exit-code }}
      run: exec "${PYTHON:-python3}" -I "$GITHUB_ACTION_PATH/.github/action/comment.py" finish

    - if: ${{ !cancelled() && steps.submit.outputs.run-id }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ steps.prepare.outputs.artifact }}
        path: ${{ runner.temp }}/dgcloud-reports
    # Saved whatever the verdict, so that one red night does not freeze the history.
    - if: ${{ !cancelled() && inputs.history == 'save' && steps.submit.outputs.run-id }}
      uses: actions/cache/save@v5
      with:
        path: ${{ inputs.working-directory }}/.dgcloud
        key: ${{ steps.history.outputs.cache-primary-key }}
    - if: ${{ !cancelled() && inputs.devices != 'host' && steps.harness.outputs.cache-hit != 'true' && steps.submit.outputs.run-id }}
      uses: actions/cache/save@v5
      with:
        path: |
          ${{ runner.temp }}/dgcloud-cache/harness
          ${{ runner.temp }}/dgcloud-cache/keys
          ${{ runner.temp }}/dgcloud-cache/signer
        key: ${{ steps.harness.outputs.cache-primary-key }}

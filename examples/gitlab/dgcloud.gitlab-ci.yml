# dgcloud on GitLab, for merge requests and for a pipeline schedule. Copy this file, and `include:` it in .gitlab-ci.yml.
# Put the farm's credentials in CI/CD variables. GOOGLE_APPLICATION_CREDENTIALS is one of the type File.

.dgcloud:
  image: python:3.12-bookworm
  timeout: 2h
  variables:
    DEVICES: pixel-set
    # Where you keep dgcloud, with the extras that your models, farms and buckets need.
    PACKAGE: dgcloud[litert] @ git+https://gitlab.example.com/your-org/dgcloud.git
    DGCLOUD_CACHE: $CI_PROJECT_DIR/.dgcloud-cache # GitLab caches nothing outside the checkout.
    RUNNER_SCRIPT_TIMEOUT: 105m # Under the job's own limit, at which after_script would not run.
  cache:
    - &harness
      key: dgcloud-harness
      paths: [.dgcloud-cache/harness, .dgcloud-cache/keys, .dgcloud-cache/signer] # No model goes in there.
      when: always
  before_script:
    - apt-get update -qq && apt-get install -qq --no-install-recommends git-lfs openjdk-17-jdk-headless
    - pip install --quiet "$PACKAGE"
  after_script:
    # Jobs outlive a cancelled pipeline or a farm's outage, and nobody will resume them on this runner.
    - if [ "$CI_JOB_STATUS" != success ]; then dgcloud cancel || true; fi
    # From the file, because after a failed submission the latest run is an older one.
    - dgcloud report dgcloud-reports/results.json || true
    - dgcloud report dgcloud-reports/results.json --out dgcloud-reports/report.html || true
    - dgcloud report dgcloud-reports/results.json --out dgcloud-reports/junit.xml || true
    - dgcloud prune || true
  artifacts:
    when: always
    expose_as: dgcloud
    paths: [dgcloud-reports/]
    reports:
      junit: dgcloud-reports/junit.xml

# The merge request's models against those of its base, interleaved on the same phones.
model-comparison:
  extends: .dgcloud
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: ["models/**/*", "**/*.{onnx,ort,tflite,pt,ptl,pte,gguf,litertlm}", "dgcloud*", "dgcloud-accepted/*"]
  variables:
    DGCLOUD_CONFINE_TO: $CI_PROJECT_DIR
  script:
    - rm -rf dgcloud-reports && mkdir dgcloud-reports
    # Only merged results and merge trains set the first, and there the second is too old.
    - base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
    - git cat-file -e "$base^{commit}" 2>/dev/null || git fetch --depth=1 origin "$base"
    - dgcloud submit --devices "$DEVICES" --gate --against "$base" --json > dgcloud-reports/results.json

# Judged against the nights before and the pinned baseline. The first night has nothing to compare with: run
# `dgcloud accept --reason "First version"`, and commit what it writes.
nightly-benchmark:
  extends: .dgcloud
  resource_group: nightly-benchmark
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  cache:
    - *harness
    - key: dgcloud-runs-$CI_COMMIT_REF_SLUG
      paths: [.dgcloud/]
      when: always # Or one red night would freeze the history.
  script:
    - rm -rf dgcloud-reports && mkdir dgcloud-reports
    # A changed model takes turns with the version that last passed, however long ago that was.
    - if [ "$(git rev-parse --is-shallow-repository)" = true ]; then git fetch --unshallow origin "$CI_COMMIT_SHA"; fi
    - dgcloud submit --devices "$DEVICES" --gate --json > dgcloud-reports/results.json

# Every night that does not pass fails its pipeline, but only a new failure opens an issue. So does a night with no
# answer. ALERT_TOKEN is a masked and protected variable, with a project access token of the scope `api`.
nightly-alert:
  stage: .post
  image: python:3.12-bookworm
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $ALERT_TOKEN
      when: on_failure
  dependencies: [nightly-benchmark]
  variables:
    GIT_STRATEGY: empty # A report that an earlier job left on this runner must not speak for tonight.
  script:
    - |
      is_settled='import json; gate = json.load(open("dgcloud-reports/results.json"))["gate"]
      assert gate["outcome"] == "pass" or gate["failure"] == "known"'
      if python3 -c "$is_settled" 2>/dev/null; then exit 0; fi
      printf 'PRIVATE-TOKEN: %s' "$ALERT_TOKEN" | curl --fail --silent --show-error --header @- \
        --data-urlencode "title=The nightly benchmark has a new failure" \
        --data-urlencode "description=The report is at $CI_PIPELINE_URL" \
        "$CI_API_V4_URL/projects/$CI_PROJECT_ID/issues"

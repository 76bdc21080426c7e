"""What the CI service says of the job that this process is part of."""

from collections.abc import Mapping

# Events for which a workflow may check out a pull request's files.
_GITHUB_EVENTS = ("pull_request", "merge_group", "issue_comment", "workflow_run")
# For these, GITHUB_SHA is of the repository's own branch, whatever was checked out.
_GITHUB_BASE_EVENTS = ("pull_request_target", "issue_comment", "workflow_run")
_PULL_REQUEST_VARIABLES = (
    "CI_MERGE_REQUEST_IID",  # A pipeline that a merge request's pipeline triggers has it too.
    "CI_EXTERNAL_PULL_REQUEST_IID",
    "BITBUCKET_PR_ID",
    "BITRISE_PULL_REQUEST",
    "BUILDKITE_PULL_REQUEST",
    "CHANGE_ID",  # Jenkins.
    "CIRCLE_PULL_REQUEST",
    "SYSTEM_PULLREQUEST_PULLREQUESTID",  # Azure.
)
JOB_VARIABLES = ("CI", "GITHUB_ACTIONS", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION", "CODEBUILD_BUILD_ID")


def is_set(environ: Mapping[str, str], name: str) -> bool:
    return environ.get(name, "").strip().lower() not in ("", "0", "false")


def is_ci(environ: Mapping[str, str]) -> bool:
    return any(is_set(environ, name) for name in JOB_VARIABLES)


def is_pull_request(environ: Mapping[str, str]) -> bool:
    """Whether the checkout may be a pull request's, or a merge request's."""
    is_githubs = environ.get("GITHUB_EVENT_NAME", "").startswith(_GITHUB_EVENTS)
    return is_githubs or any(is_set(environ, name) for name in _PULL_REQUEST_VARIABLES)


def base_revisions(environ: Mapping[str, str], against: str | None, default_branch: str | None) -> list[str]:
    """Lists the revisions that a pull request cannot have edited, the closest first. git may lack any of them."""
    if environ.get("GITHUB_EVENT_NAME") in _GITHUB_BASE_EVENTS:  # Such a job may have cloned the fork as `origin`.
        names = [environ.get("GITHUB_SHA"), against]
    else:
        target = environ.get("GITHUB_BASE_REF")
        gitlabs = map(environ.get, ("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "CI_MERGE_REQUEST_DIFF_BASE_SHA"))
        names = [target and f"origin/{target}", against, *gitlabs, default_branch]
    return list(filter(None, names))

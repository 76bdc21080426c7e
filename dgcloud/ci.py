"""What the CI service says of the job that this process is part of."""

from collections.abc import Mapping

# Events for which a workflow may check out a pull request's files.
_GITHUB_EVENTS = ("pull_request", "merge_group", "issue_comment", "workflow_run")
# A pipeline that a merge request's pipeline triggers has these too, though its source is another.
_GITLAB_VARIABLES = ("CI_MERGE_REQUEST_IID", "CI_EXTERNAL_PULL_REQUEST_IID")


def is_pull_request(environ: Mapping[str, str]) -> bool:
    """Whether the checkout may be a GitHub pull request's or a GitLab merge request's."""
    is_githubs = environ.get("GITHUB_EVENT_NAME", "").startswith(_GITHUB_EVENTS)
    return is_githubs or any(environ.get(variable) for variable in _GITLAB_VARIABLES)

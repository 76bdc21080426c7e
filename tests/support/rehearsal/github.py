"""GitHub's comments on one pull request, on loopback."""

from tests.support.rehearsal.server import Response, Server
from tests.support.rehearsal.specifications import check_github

REPOSITORY, PULL_REQUEST = "acme/models", 7
MAX_CHARACTERS = 65_536
WORKFLOW_TOKEN, READ_ONLY_TOKEN, PERSONAL_TOKEN = "ghs_workflow", "ghs_readonly", "ghp_personal"
WORKFLOW_BOT = "github-actions[bot]"
_LOGINS = {WORKFLOW_TOKEN: WORKFLOW_BOT, READ_ONLY_TOKEN: WORKFLOW_BOT, PERSONAL_TOKEN: "release-account"}
_ISSUES = f"/repos/{REPOSITORY}/issues"
_THREAD = f"{_ISSUES}/{PULL_REQUEST}/comments"
_TIMES = {"created_at": "2026-01-01T00:00:00Z", "updated_at": "2026-01-01T00:00:00Z"}
_USER_LINKS = (
    "avatar_url events_url followers_url following_url gists_url html_url organizations_url received_events_url "
    "repos_url starred_url subscriptions_url url"
)


class GitHubRehearsal:
    def __init__(self):
        self.comments, self.requests, self.violations = [], [], []
        self.interfere = lambda request, answer: answer()
        """Gives the reply to a request; `answer` carries the request out."""
        self._server = Server("api", self._serve)
        self.url = self._server.url

    def stop(self):
        self._server.stop()

    @property
    def bodies(self):
        return [comment["body"] for comment in self.comments]

    def add(self, login, body):
        number = len(self.comments) + 1
        links = dict.fromkeys(("url", "html_url", "issue_url"), self.url)
        self.comments.append({"id": number, "node_id": "IC", "body": body, "user": self._user(login)} | links | _TIMES)
        return self.comments[-1]

    def _user(self, login):
        kind = "Bot" if login.endswith("[bot]") else "User"
        user = {"login": login, "id": 1, "node_id": "U", "gravatar_id": "", "type": kind, "site_admin": False}
        return user | dict.fromkeys(_USER_LINKS.split(), self.url)

    def _profile(self, login):
        unstated = dict.fromkeys(("bio", "blog", "company", "email", "hireable", "location", "name"))
        counts = dict.fromkeys(("followers", "following", "public_gists", "public_repos"), 0)
        return self._user(login) | unstated | counts | _TIMES

    def _serve(self, request):
        self.requests.append(request)
        return self.interfere(request, lambda: self._checked(request))

    def _checked(self, request):
        response = self._answer(request)
        try:
            check_github(request, response)
        except Exception as violation:
            self.violations.append(violation)
        return response

    def _answer(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in _LOGINS:
            return Response(401, {"message": "Bad credentials"})
        forbidden = Response(403, {"message": "Resource not accessible by integration"})
        if (request.method, request.path) == ("GET", "/user"):
            return Response(200, self._profile(_LOGINS[token])) if token == PERSONAL_TOKEN else forbidden
        if (request.method, request.path) == ("GET", _THREAD):
            size = min(int(request.query.get("per_page", 30)), 100)
            start = (int(request.query.get("page", 1)) - 1) * size
            return Response(200, self.comments[start : start + size])
        if token == READ_ONLY_TOKEN:
            return forbidden
        if len(request.json["body"]) > MAX_CHARACTERS:
            return Response(422, {"message": "Validation Failed"})
        if (request.method, request.path) == ("POST", _THREAD):
            return Response(201, self.add(_LOGINS[token], request.json["body"]))
        for comment in self.comments:
            if (request.method, request.path) == ("PATCH", f"{_ISSUES}/comments/{comment['id']}"):
                comment["body"] = request.json["body"]
                return Response(200, comment)
        return Response(404, {"message": "Not Found"})

"""A stand-in for GitHub's REST API, on loopback.

It follows these pages of GitHub's documentation: "Get a workflow run", "List jobs for a workflow run", "Using
pagination in the REST API" and "Troubleshooting the REST API". It has one private repository with one run.
"""

import json
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from harness.schema import Json

REPOSITORY = "test-owner/test-repository"
REPOSITORY_ID = 4711
WORKFLOW = ".github/workflows/tests.yml"
RUN_ID = 9_000_000_001  # Real ids need more than 32 bits.
TOKEN = "test-token-for-the-mock"


@dataclass
class Answer:
    status: int
    body: Json | bytes
    headers: dict[str, str] = field(default_factory=dict)


def error(status: int, message: str, headers: dict[str, str] = {}) -> Answer:
    return Answer(status, {"message": message, "status": str(status)}, dict(headers))


class GitHub:
    def __init__(self) -> None:
        self.run: Json = {}
        self.jobs: list[Json] = []
        self.requests: list[str] = []
        self.private = True
        # Is given each answer before it is sent, and may return another.
        self.intercept: Callable[[Answer], Answer | None] = lambda answer: None
        self._limit: tuple[float, Answer] | None = None

        github = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                github._serve(self)

            def log_message(self, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def pass_commit(self, commit: str) -> None:
        """Makes the run that of a push of this commit, whose one job succeeded."""
        repository = {"id": REPOSITORY_ID, "full_name": REPOSITORY, "private": True, "fork": False}
        self.run = {
            "id": RUN_ID,
            "name": "Tests",
            "path": WORKFLOW,
            "event": "push",
            "head_branch": "main",
            "head_sha": commit,
            "status": "completed",
            "conclusion": "success",
            "run_attempt": 1,
            "html_url": f"https://github.invalid/{REPOSITORY}/actions/runs/{RUN_ID}",
            "repository": repository,
            "head_repository": repository,
        }
        self.jobs = []
        self.add_job("tests", "success")

    def add_job(self, name: str, conclusion: str | None) -> None:
        """Adds a job to the run's present attempt."""
        status = "completed" if conclusion else "in_progress"
        outcome = {"status": status, "conclusion": conclusion}
        of_run = {"run_id": RUN_ID, "run_attempt": self.run["run_attempt"], "head_sha": self.run["head_sha"]}
        steps = [{"name": "Set up job", "number": 1, "status": "completed", "conclusion": "success"}]
        self.jobs.append({"id": len(self.jobs) + 1, "name": name, **outcome, **of_run, "steps": steps})

    def run_again(self, **conclusions: str) -> None:
        """A re-run keeps the run's id, and may repeat only some of the jobs."""
        self.run["run_attempt"] += 1
        for name, conclusion in conclusions.items():
            self.add_job(name, conclusion)

    def exhaust_primary_limit(self, status: int, seconds: int) -> None:
        reset = int(time.time()) + seconds
        headers = {"x-ratelimit-limit": "5000", "x-ratelimit-remaining": "0", "x-ratelimit-reset": str(reset)}
        self._limit = reset, error(status, "API rate limit exceeded", headers)

    def exceed_secondary_limit(self, status: int, retry_after: int | None) -> None:
        headers = {"retry-after": str(retry_after)} if retry_after else {}
        self._limit = time.time() + (retry_after or 60), error(status, "You have exceeded a secondary rate limit.", headers)

    def _serve(self, request: BaseHTTPRequestHandler) -> None:
        self.requests.append(request.path)
        answer = self._answer(request)
        answer = self.intercept(answer) or answer
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        usual = {"x-ratelimit-remaining": "4999", "x-ratelimit-reset": str(int(time.time()) + 3600)}
        usual |= {"content-type": "application/json; charset=utf-8", "content-length": str(len(body))}
        try:
            request.send_response(answer.status)
            for name, value in (usual | answer.headers).items():
                request.send_header(name, value)
            request.end_headers()
            request.wfile.write(body)
        except ConnectionError:  # The client may refuse a long answer before its end.
            pass

    def _answer(self, request: BaseHTTPRequestHandler) -> Answer:
        authorization = request.headers["Authorization"]
        if not request.headers["User-Agent"]:
            return error(403, "Please make sure your request has a User-Agent header")
        if request.headers["X-GitHub-Api-Version"] not in (None, "2022-11-28"):
            return error(400, "The version is not supported")
        if authorization not in (None, f"Bearer {TOKEN}"):
            return error(401, "Bad credentials")
        if self._limit and time.time() < self._limit[0]:
            return self._limit[1]

        url = urlsplit(request.path)
        for prefix in (f"/repos/{REPOSITORY}", f"/repositories/{REPOSITORY_ID}") if authorization or not self.private else ():
            if url.path == f"{prefix}/actions/runs/{RUN_ID}":
                return Answer(200, self.run)
            if url.path == f"{prefix}/actions/runs/{RUN_ID}/jobs":
                return self._page_of_jobs(dict(parse_qsl(url.query)))
        return error(404, "Not Found")  # GitHub does not admit that a private repository exists.

    def _page_of_jobs(self, query: dict[str, str]) -> Answer:
        jobs = [job for job in self.jobs if query.get("filter") == "all" or job["run_attempt"] == self.run["run_attempt"]]
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        last = math.ceil(len(jobs) / size)

        # The links name the repository by its id, and leave out those that would lead nowhere.
        base = f"{self.url}/repositories/{REPOSITORY_ID}/actions/runs/{RUN_ID}/jobs"
        targets = [
            ("prev", page - 1, page > 1),
            ("next", page + 1, page < last),
            ("last", last, page < last),
            ("first", 1, page > 1),
        ]
        links = [f'<{base}?{urlencode(query | {"page": number})}>; rel="{name}"' for name, number, given in targets if given]
        body = {"total_count": len(jobs), "jobs": jobs[(page - 1) * size : page * size]}
        return Answer(200, body, {"link": ", ".join(links)} if links else {})

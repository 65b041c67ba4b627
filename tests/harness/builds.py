"""Template builds through the native API."""

import re
from dataclasses import dataclass


def upload(api, data):
    return api.call("PUT", "/v1/blobs", data=data, status=201)["blob_sha256"]


def recipe(base, *commands, **variables):
    """For a test that only needs a template. It is built in a fraction of a Dockerfile's time."""
    steps = [{"run": {"command": command}} for command in commands]
    return {
        "origin": {"from_template": {"base": base}},
        "steps": steps + [{"env": {"vars": variables}}] * bool(variables),
    }


@dataclass
class Build:
    api: object
    path: str
    result: dict | None = None
    log: list | None = None

    def follow(self):
        """Reads the log's stream to the build's end."""
        with self.api.stream(f"{self.path}/log") as stream:
            *lines, last = stream.through("finished")
        self.log, self.result = [line.data["message"] for line in lines], last.data
        return self

    def succeeded(self):
        assert self.follow().result["state"] == "succeeded", "\n".join(self.log)
        return self

    def failed(self):
        assert self.follow().result["state"] == "failed", "\n".join(self.log)
        return self

    @property
    def cached_steps(self):
        """A recipe's log says so below the step, and BuildKit's after the step's number."""
        titles = dict(line.split(" ", 1) for line in self.log if re.match(r"#\d+ \[", line))
        return [
            (self.log[i - 1] if line == "CACHED" else titles.get(line.split()[0], "")).partition("] ")[2]
            for i, line in enumerate(self.log)
            if re.fullmatch(r"(#\d+ )?CACHED", line)
        ]


def start(api, name, prefix="/v1", **body):
    builds = f"{prefix}/templates/{name}/builds"
    return Build(api, f"{builds}/{api.call('POST', builds, body, status=202)['job_id']}")

"""Template builds through the native API."""

from dataclasses import dataclass


def upload(api, data):
    return api.call("PUT", "/v1/blobs", data=data, status=201)["blob_sha256"]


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
        return [self.log[i - 1].partition("] ")[2] for i, line in enumerate(self.log) if line == "CACHED"]


def start(api, name, prefix="/v1", **body):
    builds = f"{prefix}/templates/{name}/builds"
    return Build(api, f"{builds}/{api.call('POST', builds, body, status=202)['job_id']}")

"""From a create request to the first byte of a command's output, as a client sees it."""

import http.client
import json
import time
from contextlib import closing
from urllib.parse import urlsplit

from tests.harness.client import Sandbox, unique


class ApiCreate:
    def __init__(self, api):
        self.api = api

    def post(self, connection, path, body, accept):
        headers = {
            "Authorization": f"Bearer {self.api.key}",
            "Content-Type": "application/json",
            "Idempotency-Key": unique("bench"),
            "Accept": accept,
        }
        connection.request("POST", path, json.dumps(body).encode(), headers)
        response = connection.getresponse()
        assert response.status in (201, 202), response.read()
        return response

    def measure(self, command):
        with closing(http.client.HTTPConnection(urlsplit(self.api.node.url).netloc, timeout=60)) as connection:
            connection.connect()
            start = time.perf_counter()
            handle = json.load(self.post(connection, "/v1/sandboxes", {"template": "seed"}, "application/json"))
            path = f"/v1/sandboxes/{handle['sandbox_id']}/commands"
            stream = self.post(connection, path, {"command": command}, "text/event-stream")
            got_output = any(b'"data_base64"' in line for line in stream)
            seconds = time.perf_counter() - start
            assert got_output, "the stream ended with no output"
            stream.read()

        Sandbox(self.api, handle["sandbox_id"]).delete()
        return seconds

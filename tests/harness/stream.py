"""Server-sent events, read no faster than the test asks for them."""

import base64
import http.client
import json
import ssl
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

# What a reader sees when the server dies under it.
BROKEN = (OSError, http.client.HTTPException)


@dataclass
class Event:
    name: str
    id: int | None
    data: dict

    @property
    def payload(self):
        return base64.b64decode(self.data["data_base64"], validate=True)


class Stream:
    """One request for an event stream. Reading raises TimeoutError once `timeout` seconds have passed."""

    def __init__(self, origin, path, token, *, timeout, body=None, headers=None, ca_file=None):
        headers = {"Accept": "text/event-stream", **(headers or {})}
        if token is not None:
            headers["Authorization"] = f"Bearer {token}"
        if body is not None:
            headers["Content-Type"] = "application/json"
            body = json.dumps(body)

        self.comments = 0
        self._deadline = time.monotonic() + timeout
        if ca_file:
            context = ssl.create_default_context(cafile=ca_file)
            self._connection = http.client.HTTPSConnection(urlsplit(origin).netloc, timeout=timeout, context=context)
        else:
            self._connection = http.client.HTTPConnection(urlsplit(origin).netloc, timeout=timeout)
        self._connection.request("GET" if body is None else "POST", path, body, headers)
        self._response = self._connection.getresponse()
        self.status = self._response.status
        self.headers = self._response.headers
        self.refusal = json.load(self._response) if self.status >= 400 else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._response.close()
        self._connection.close()

    def __iter__(self):
        assert self.refusal is None, f"the stream was refused with {self.status}: {self.refusal}"
        fields = {}
        # A last line without its newline was cut off, and its event with it.
        while (line := self._response.readline()).endswith(b"\n"):
            if time.monotonic() > self._deadline:
                raise TimeoutError("the stream did not end in time")
            name, _, value = line.decode().rstrip("\r\n").partition(":")
            if name:
                assert name not in fields, f"an event has two {name} lines"
                fields[name] = value.removeprefix(" ")
            elif value:
                self.comments += 1
            elif "data" in fields:
                event_id = int(fields["id"]) if "id" in fields else None
                yield Event(fields.get("event", "message"), event_id, json.loads(fields["data"]))
                fields = {}

    def through(self, name):
        """The events up to and including the next one called `name`."""
        events = []
        for event in self:
            events.append(event)
            if event.name == name:
                return events
        raise AssertionError(f"the stream ended without {name}: {events[-5:]}")


@dataclass
class Transcript:
    """What a command's stream said, over one connection or several."""

    events: list[Event] = field(default_factory=list)

    def named(self, name):
        return [event for event in self.events if event.name == name]

    @property
    def names(self):
        return [event.name for event in self.events]

    @property
    def ids(self):
        return [event.id for event in self.events if event.id is not None]

    @property
    def stdout(self):
        return b"".join(event.payload for event in self.named("stdout"))

    @property
    def stderr(self):
        return b"".join(event.payload for event in self.named("stderr"))

    @property
    def exit(self):
        exits = self.named("process_exited")
        assert len(exits) == 1, f"expected one exit; the stream ended with {self.events[-3:]}"
        return exits[0].data

    @property
    def code(self):
        return self.exit["exit_code"]

    @property
    def error(self):
        errors = self.named("error")
        assert len(errors) == 1, f"expected one error; the stream had {self.names[-10:]}"
        return errors[0].data

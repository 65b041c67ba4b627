"""A client of process recovery, which opens a WebSocket for each request."""

from tests.harness.client import Command
from tests.harness.workspace import Attachment, encoded

SUBPROTOCOL = "space.process-recovery.v1"


def execution(sandbox):
    return sandbox.api.get(f"{sandbox.path}/process-execution")


def try_create(sandbox, script, ids=None, headers=None, **process):
    ids = ids or execution(sandbox)
    body = {"contract_version": 1, "process": {"command": ["sh", "-c", script], **process}}
    body |= {f"expected_{name}": ids[name] for name in ("instance_id", "activation_id")}
    return sandbox.api.request("POST", f"{sandbox.path}/recovery-commands", body, headers=headers)


class Recoverable(Command):
    def __init__(self, sandbox, script, **options):
        response = try_create(sandbox, script, **options)
        assert response.status_code == 201, response.text
        self.link = response.json()["attach"]
        super().__init__(sandbox, response.json()["session_id"], self.link["token"])

    def open(self, verb, data=None, transport="authorization_header", **fields):
        socket = Attachment(self.api.node, self.link, transport=transport, subprotocol=SUBPROTOCOL)
        assert socket.socket.subprotocol == SUBPROTOCOL
        socket.send(f"recovery_{verb}", **fields, **({} if data is None else {"data_base64": encoded(data)}))
        return socket

    def ask(self, verb, data=None, **fields):
        """The first frame of the answer."""
        with self.open(verb, data, **fields) as socket:
            return socket.receive()

    def lose_answer(self, verb, data=None, **fields):
        self.open(verb, data, **fields).socket.close_socket()

    def start(self):
        with self.open("start") as socket:
            socket.through("process_started")
        return self

    def finish(self, verb="connect", **fields):
        """The output up to the exit, and the exit code."""
        with self.open(verb, **fields) as socket:
            code = socket.through("process_exited")["exit_code"]
            return socket.output, code

    def refusal(self, verb, data=None, **fields):
        """The error's code."""
        frame = self.ask(verb, data, **fields)
        assert frame["type"] == "error" and frame["message"], frame
        return frame["code"]

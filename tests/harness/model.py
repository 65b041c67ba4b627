"""Clients that use a rack at random, each with a model of what its sandboxes must hold.

A command writes a new number to a sandbox's memory and to its disk, and prints the ones that were there. The model
has the numbers that each may be. It allows an older one only after the API has reported a loss that a fault explains.
"""

import http.client
import itertools
import json
import random
import time
from collections import Counter
from dataclasses import dataclass, field

import requests

from tests.harness.client import SETTLED, TERMINAL, Client, Sandbox, unique

PATIENCE = 600
SANDBOXES_EACH = 2
EMPTY = "none"
# A command whose stream was cut may still be running when the next one starts, so they take turns. One that a
# snapshot caught at its start runs again after a rollback, and must not write if the next has overtaken it.
SWAP = """
exec 9>/dev/shm/turn && flock 9
[ ! -e /dev/shm/n ] || [ $(cat /dev/shm/n) -le {0} ] || exit
echo $(hostname) $(cat /dev/shm/n || echo none) $(cat n || echo none)
echo {0} >/dev/shm/next && mv /dev/shm/next /dev/shm/n && echo {0} >next && sync next && mv next n && sync .
"""
RESULTS = {"pause": "paused", "suspend": "suspended", "wake": "running"}
WEIGHTS = {"command": 10, "pause": 2, "suspend": 2, "wake": 2, "fork": 1, "delete": 1, "create": 1}
numbers = itertools.count(1)


@dataclass
class Model:
    id: str
    memory: set = field(default_factory=lambda: {EMPTY})
    disk: set = field(default_factory=lambda: {EMPTY})
    saved: list = field(default_factory=list)  # What each suspend held, from the last that was seen to be stored.
    transitions_seen: int = 0
    checked_at: float = field(default_factory=time.monotonic)

    @property
    def path(self):
        return f"/v1/sandboxes/{self.id}"

    def note_contents(self):
        self.saved.append((set(self.memory), set(self.disk)))


class Tenant:
    def __init__(self, rack, faults, key, seed):
        self.rack, self.faults, self.key = rack, faults, key
        self.dice = random.Random(seed)
        self.models = []
        self.counts = Counter()
        self.steps = 0

    def _client(self):
        client = Client(self.dice.choice(self.rack.nodes), self.key)
        client.patience = 30
        return client

    def insist(self, method, path, body=None):
        """The first answer, from any node, that neither asks for another try nor refuses a key that was replaced."""
        headers = {"Idempotency-Key": unique("model")}
        began, last = time.monotonic(), None
        while time.monotonic() < began + PATIENCE:
            try:
                client = self._client()
                response = client.request(method, path, body, headers=headers)
                if response.status_code == 401 and client.key != self.key:
                    continue
                if response.status_code < 500:
                    return response
                assert response.status_code == 503, f"{method} {path}: {response.text}"
                last = response.text
            except requests.RequestException as error:
                last = error
            time.sleep(0.5)
        raise AssertionError(f"{method} {path} got no answer: {last}")

    def get(self, path):
        response = self.insist("GET", path)
        assert response.ok, f"{path}: {response.text}"
        return response.json()

    def items(self, path):
        page = self.get(f"{path}?limit=100")
        found = page["data"]
        while page["next_cursor"]:
            page = self.get(f"{path}?limit=100&cursor={page['next_cursor']}")
            found += page["data"]
        return found

    def outcome(self, handle):
        for _ in range(PATIENCE * 5):
            operation = self.get(f"/v1/operations/{handle['operation_id']}")
            if operation["state"] in TERMINAL:
                return operation
            time.sleep(0.2)
        raise AssertionError(f"an operation is stuck: {operation}")

    def perform(self, method, path, body=None):
        """The handle and the operation. One that fails needs a fault to excuse it."""
        began = time.monotonic()
        response = self.insist(method, path, body)
        handle = response.json()
        operation = self.outcome(handle) if response.ok else {"state": "refused", **handle}
        if operation["state"] != "succeeded":
            self.counts["excused failures"] += 1
            assert self.faults.since(began), f"{method} {path} failed with no fault: {operation}"
        return handle, operation

    def catch_up(self, model):
        """Takes in the losses that the API has reported since the last look."""
        now = time.monotonic()
        steps = self.items(f"{model.path}/transitions")
        for step in steps[model.transitions_seen :]:
            if step["reason"] == "node_lost" and "back at its snapshot" in step["message"]:
                assert self.faults.since(model.checked_at) & {"node loss", "partition", "failover"}, step
                self.counts["rollbacks after a fence"] += 1
                if self.may_have_been_drained(model):
                    model.note_contents()
                assert model.saved, f"{model} went back to a snapshot that nothing made"
                model.memory = set().union(*(memory for memory, _ in model.saved))
                model.disk = set().union(*(disk for _, disk in model.saved))
            elif step["to_state"] == "stopped" or step["reason"] == "memory_not_restored":
                assert self.faults.since(model.checked_at) & self.faults.ENDS_VMS, step
                self.counts["VMs lost"] += 1
                model.memory = {EMPTY}
        model.transitions_seen, model.checked_at = len(steps), now
        return steps[-1]["to_state"]

    def command(self, model):
        """Returns whether it ran to its end."""
        number, began = str(next(numbers)), time.monotonic()
        if self.catch_up(model) == "stopped":
            self.perform("POST", f"{model.path}:wake")
            self.catch_up(model)

        try:
            host, memory, disk = Sandbox(self._client(), model.id).sh(SWAP.format(number)).split()
        except (AssertionError, OSError, ValueError, http.client.HTTPException, json.JSONDecodeError) as error:
            assert self.faults.since(began), f"a command in {model.id} failed with no fault: {error!r}"
            self.counts["excused failures"] += 1
            self.catch_up(model)
            model.memory.add(number)
            model.disk.add(number)
            return False

        # A loss that is reported now may have come before the command or after it.
        before = (set(model.memory), set(model.disk))
        seen = self.counts["VMs lost"] + self.counts["rollbacks after a fence"]
        self.catch_up(model)
        had_loss = seen != self.counts["VMs lost"] + self.counts["rollbacks after a fence"]
        assert host == model.id.replace("_", "-")
        assert memory in before[0] | model.memory, f"{model} had {memory} in memory"
        assert disk in before[1] | model.disk, f"{model} had {disk} on its disk"
        model.memory = {number} | (model.memory if had_loss else set())
        model.disk = {number} | (model.disk if had_loss else set())
        return True

    def change(self, model, action):
        state = self.catch_up(model)
        if (action, state) in [("pause", "suspended"), ("pause", "stopped"), ("suspend", "stopped")]:
            action = "wake"
        if action == "suspend":
            model.note_contents()
        _, operation = self.perform("POST", f"{model.path}:{action}")
        if operation["state"] == "succeeded":
            assert operation["result"]["state"] == RESULTS[action], operation

    def may_have_been_drained(self, model):
        """A drain suspends a sandbox too, and its client is not told."""
        return "drain" in self.faults.since(model.checked_at - PATIENCE)

    def note_saved(self, model):
        """Once the API says that it is stored, nothing older may come back."""
        record = self.get(model.path)
        is_stored = {"condition_type": "stored", "status": "true"}.items()
        self.catch_up(model)
        if any(is_stored <= each.items() for each in record["conditions"]):
            model.saved.clear()
        elif not self.may_have_been_drained(model):
            return
        model.note_contents()

    def adopt(self, handle, **contents):
        """A create that fails leaves a failed sandbox, which is deleted."""
        model = Model(handle["sandbox_id"], **contents)
        model.checked_at = self.began
        self.models.append(model)
        if self.outcome(handle)["state"] != "succeeded":
            assert self.faults.since(self.began)
            self.delete(model)

    def create(self):
        response = self.insist("POST", "/v1/sandboxes", {"template": "seed"})
        assert response.ok, response.text
        self.adopt(response.json())

    def fork(self, model):
        if self.catch_up(model) == "stopped":
            return self.change(model, "wake")
        memory, disk = set(model.memory), set(model.disk)
        handle, _ = self.perform("POST", f"{model.path}:fork")
        self.catch_up(model)
        for child in handle.get("results", []):
            self.adopt(child, memory=memory | model.memory, disk=disk | model.disk)

    def delete(self, model):
        response = self.insist("DELETE", model.path)
        assert response.ok, response.text
        assert self.outcome(response.json())["state"] == "succeeded"
        assert self.insist("GET", model.path).status_code == 404
        self.models.remove(model)

    def step(self):
        (action,) = self.dice.choices([*WEIGHTS], [*WEIGHTS.values()]) if self.models else ["create"]
        if action in ("create", "fork") and len(self.models) >= SANDBOXES_EACH:
            action = "delete"
        self.counts[action] += 1
        self.steps += 1
        self.began = time.monotonic()
        if action == "create":
            return self.create()

        model = self.dice.choice(self.models)
        self.note_saved(model)
        if action in RESULTS:
            return self.change(model, action)
        return getattr(self, action)(model)

    def audit(self):
        """With no fault left: every sandbox is there, at rest, and has what it should."""
        listed = {each["id"]: each["state"] for each in self.items("/v1/sandboxes")}
        assert set(listed) == {model.id for model in self.models}
        assert set(listed.values()) <= SETTLED, listed
        for model in self.models[:]:
            assert self.command(model)
            self.delete(model)

"""A release of the Helm chart, which a Client reaches through its Service."""

import base64
import contextlib
import json
import shutil
from pathlib import Path

from tests.harness import guest
from tests.harness.client import ADMIN, Client
from tests.harness.node import REPO
from tests.harness.wait import wait_for

CHART = REPO / "deploy/helm/space"
NODE_PODS = "--selector=app.kubernetes.io/component=node"


class Release:
    kind, patience = "container", 300

    def __init__(self, cluster, name, values):
        self.cluster, self.name, self.values = cluster, name, values
        self.ca_file = cluster.directory / f"{name}-ca.crt"

    def upgrade(self, *, wait=True, **changes):
        self.values |= changes
        options = ["--wait", "--wait-for-jobs", "--timeout=10m"] if wait else []
        arguments = ["upgrade", "--install", self.name, CHART, "--values=-", *options]
        self.cluster.tool("helm", *arguments, input=json.dumps(self.values))

    @property
    def host(self):
        return f"{self.name}.default.svc.cluster.local"

    @property
    def url(self):
        return f"https://{self.host}"

    def connect(self):
        self.ca_file.write_text(self.cluster.get("configmap", f"{self.name}-ca")["data"]["ca.crt"])
        return Client(self, self.secret("admin-key"))

    def secret(self, key):
        return base64.b64decode(self.cluster.get("secret", self.name)["data"][key]).decode()

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.cluster.get("pods", NODE_PODS)["items"]}

    def await_pods(self, count):
        """Until that many pods of the current revision are ready, and there is no other."""

        def states():
            revision = self.cluster.get("statefulset", self.name)["status"].get("updateRevision")
            return [
                "deletionTimestamp" not in pod["metadata"]
                and pod["metadata"]["labels"]["controller-revision-hash"] == revision
                and any(container["ready"] for container in pod["status"].get("containerStatuses", []))
                for pod in self.pods().values()
            ]

        wait_for(states, f"{count} pods", until=lambda seen: seen == [True] * count, timeout=600, interval=2)

    def run(self, ordinal, script):
        return self.cluster.kubectl("exec", f"{self.name}-{ordinal}", "--", "bash", "-c", script)

    def spacectl(self, ordinal, arguments, files=None):
        """In that pod, and so against its own node."""
        for path, content in (files or {}).items():
            encoded = base64.b64encode(content).decode()
            self.cluster.kubectl(
                "exec", "-i", f"{self.name}-{ordinal}", "--", "sh", "-c", f"base64 -d >{path}", input=encoded
            )
        login = f"SPACE_API_TOKEN={self.secret('admin-key')} SPACE_BACKUP_PASSPHRASE='correct horse battery'"
        return self.run(ordinal, f"{login} spacectl {arguments}")

    def events(self, ordinal):
        """Of the pod that has that name now."""
        pod = self.pods().get(f"{self.name}-{ordinal}", {"metadata": {"uid": "none"}})
        found = self.cluster.get("events", f"--field-selector=involvedObject.uid={pod['metadata']['uid']}")
        return "\n".join(event["message"] for event in found["items"])

    def machine_of(self, ordinal):
        name = self.pods()[f"{self.name}-{ordinal}"]["spec"]["nodeName"]
        return next(worker for worker in self.cluster.workers if worker.name == name)

    def container_of(self, ordinal):
        return self.pods()[f"{self.name}-{ordinal}"]["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]

    @contextlib.contextmanager
    def crashed(self, ordinal):
        """Kills the pod with no warning. Its successor cannot be scheduled until the block ends."""
        machine = self.machine_of(ordinal)
        self.cluster.kubectl("cordon", machine.name)
        machine.run("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL", self.container_of(ordinal))
        self.cluster.kubectl("delete", "pod", f"{self.name}-{ordinal}", "--grace-period=1")
        yield machine
        self.cluster.kubectl("uncordon", machine.name)

    def empty_volume(self, ordinal, volume):
        name = self.cluster.get("pvc", f"{volume}-{self.name}-{ordinal}")["spec"]["volumeName"]
        directory = Path(self.cluster.get("pv", name)["spec"]["local"]["path"])
        shutil.rmtree(directory)
        directory.mkdir()

    def uninstall(self):
        self.cluster.tool("helm", "uninstall", self.name)
        self.await_no_pods()

    def await_no_pods(self):
        wait_for(lambda: not self.pods(), "the pods to end", timeout=600, interval=2)


def rack_nodes(api):
    return {node["name"]: node for node in api.insist("GET", f"{ADMIN}/rack")["nodes"]}


def holdings(api):
    return {name: node["sandboxes"] for name, node in rack_nodes(api).items()}


class Resident:
    """A sandbox with something in its memory and on its disk."""

    def __init__(self, api, **fields):
        self.sandbox = api.create(**fields)
        self.sandbox.sh("echo kept >~/file")
        guest.start_adder(self.sandbox)
        self._sum = 41

    def check(self):
        """It must come to run by itself, so nothing here wakes it."""
        api = self.sandbox.api
        api.wait_for(lambda: api.insist("GET", self.sandbox.path)["state"] == "running", "the sandbox to run")
        self._sum += 1
        assert guest.add(self.sandbox, 1) == self._sum
        assert self.sandbox.sh("cat ~/file") == "kept"

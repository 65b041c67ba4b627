"""A machine that runs the image, reached as an operator reaches it: the console, HTTPS, spacectl and ssh."""

import json
import re
import secrets
import subprocess

import jsonschema
import requests

from tests.harness.client import ADMIN, Client
from tests.harness.machine import PATIENCE, Machine
from tests.harness.node import REPO, Node, checked
from tests.harness.spacectl import Spacectl
from tests.harness.wait import wait_for

NODE = f"{ADMIN}/node"
SCHEMAS = {
    name: schema
    for path in (REPO / "src/api/schemas").glob("*.json")
    for name, schema in json.loads(path.read_text()).items()
}


class Appliance(Machine):
    kind = "vm"
    patience = 1200

    def __init__(self, directory, **options):
        super().__init__(directory, **options)
        self.address = "10.0.2.15"
        self.is_forwarded = True
        self.admin_key = f"e2b_{secrets.token_hex(20)}"
        self.ca_file = self.directory / "ca.crt"
        self.ssh_key = self.directory / "ssh_key"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", self.ssh_key], check=True)
        self.ssh_public_key = self.ssh_key.with_suffix(".pub").read_text().strip()

    def settings(self, **more):
        """A settings file that lets the test in."""
        values = {"admin_key": self.admin_key, "ssh_key": self.ssh_public_key} | more
        return "".join(f"{name} = {value}\n" for name, value in values.items())

    def endpoint(self, port):
        return ("127.0.0.1", self.forward(port, self.address)) if self.is_forwarded else (self.address, port)

    @property
    def url(self):
        return "https://{}:{}".format(*self.endpoint(443))

    @property
    def api(self):
        return Client(self, self.admin_key)

    @property
    def spacectl(self):
        return Spacectl(Node.spacectl, self.url, self.admin_key, timeout=2400, ca_file=self.ca_file)

    def shown(self, pattern):
        """What the console comes to show in the pattern's group."""
        return wait_for(lambda: re.search(pattern, self.console.text), f"{pattern} on the console", timeout=PATIENCE)[1]

    def trust(self):
        """Takes the node's CA, by the fingerprint on its console."""
        self.console.expect("https://")
        fingerprint = self.shown(r"\b([0-9a-f]{64})\b")
        fetched = wait_for(
            lambda: self.spacectl.run("node", "trust", fingerprint),
            "the CA",
            until=lambda result: result.returncode == 0,
            timeout=PATIENCE,
            interval=2,
        )
        self.ca_file.write_bytes(fetched.stdout)

    def peek(self, path, timeout=15):
        """The answer, or {} from a node that is not up."""
        try:
            response = self.api.request("GET", path, timeout=timeout)
        except requests.RequestException:
            return {}
        return response.json() if response.ok else {}

    def wait_for(self, path, what, until):
        return wait_for(
            lambda: self.peek(path), what, until=lambda a: a and until(a), timeout=self.patience, interval=3
        )

    def wait_ready(self):
        self.wait_for("/v1/status", "the node to be ready", lambda status: status["ready"])

    def wait_ssh(self):
        """The API may answer before sshd does, since it does not wait for the rest of the boot."""
        wait_for(lambda: self.run("true", check=False).returncode == 0, "ssh", timeout=PATIENCE, interval=3)

    def wait_system_disks(self, *states):
        def has_them(node):
            return sorted(disk["state"] for disk in node["system_disks"]) == sorted(states)

        self.wait_for(NODE, f"system disks that are {states}", has_them)

    def describe(self):
        described = self.api.get(NODE)
        jsonschema.validate(described, {"$ref": "#/components/schemas/Node", "components": {"schemas": SCHEMAS}})
        return described

    def hide_secrets(self):
        """Answers the dialog that shows them after the set-up."""
        self.console.expect("Hide them")
        self.console.type("\r")
        self.console.expect("Hide them for good?")
        self.console.type("\t\r")

    def start_unattended(self, release, **settings):
        self.flash(release.image)
        self.put_on_esp("space-node.conf", self.settings(**settings).encode())
        self.power_on()
        if settings.get("encrypt") == "yes":
            self.hide_secrets()
        self.console.expect("State")
        self.trust()
        self.wait_ready()

    def run(self, script, *, check=True, timeout=PATIENCE, input=None):
        """Runs a bash script as root, over ssh."""
        host, port = self.endpoint(22)
        options = {
            "UserKnownHostsFile": self.directory / "known_hosts",
            "StrictHostKeyChecking": "accept-new",
            "HostKeyAlias": "node",
            "KexAlgorithms": "curve25519-sha256",
            "IdentitiesOnly": "yes",
            "BatchMode": "yes",
            "ConnectTimeout": 60,
            "LogLevel": "error",
        }
        command = ["ssh", "-F", "none", "-i", self.ssh_key, "-p", str(port), f"root@{host}"]
        command += [f"-o{name}={value}" for name, value in options.items()]
        result = subprocess.run([*command, script], input=input or "", capture_output=True, text=True, timeout=timeout)
        return checked(result, script) if check else result

    def power_off(self):
        self.wait_ssh()
        self.run("systemctl poweroff", check=False)
        self.wait_off()

    def journal(self, lines):
        try:
            log = self.run(f"journalctl --no-pager -n {lines}", check=False, timeout=60).stdout
        except subprocess.TimeoutExpired:
            log = ""

        # A machine that ssh cannot reach has usually gone wrong early, so more of its journal is wanted.
        log = log or self.serial_journal(10 * lines)
        return f"{self.console.screen if self.console else ''}\n{log}"

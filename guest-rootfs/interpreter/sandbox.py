"""Which sandbox this is. The answer changes under a running server whenever its snapshot is cloned."""

import json
import os
import pwd
from dataclasses import dataclass

IDENTITY_FILE = "/run/space-sandbox.json"
DEFAULT_VARIABLES = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}


@dataclass(frozen=True)
class Identity:
    hostname: str
    variables: dict[str, str]


def is_variable(name: str, value: object) -> bool:
    if not isinstance(value, str) or not name or "=" in name:
        return False
    try:
        return b"\0" not in (name + value).encode()
    except UnicodeError:
        return False


def read_identity() -> Identity:
    try:
        with open(IDENTITY_FILE, "rb") as file:
            document = json.load(file)
        variables = document.get("env") or {}
        return Identity(document["hostname"], dict(item for item in variables.items() if is_variable(*item)))
    except (OSError, ValueError, KeyError):
        return Identity(os.uname().nodename, {})


class Sandbox:
    def __init__(self, account: pwd.struct_passwd) -> None:
        self.account = account
        # What the server inherited from the sandbox that it started in must not reach that sandbox's clones.
        first = read_identity()
        inherited = {name: value for name, value in os.environ.items() if name not in first.variables}
        login = {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name, "SHELL": account.pw_shell}
        self._variables = DEFAULT_VARIABLES | inherited | login

    def identity(self) -> Identity:
        """The host name, and the whole environment of a kernel."""
        current = read_identity()
        return Identity(current.hostname, self._variables | current.variables)

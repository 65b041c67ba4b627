"""Runs spacectl, and ends whatever a failed test left running."""

import os
import select
import subprocess


class Spacectl:
    def __init__(self, path, url, key, *, timeout, ca_file=None):
        self.path = path
        self.environment = os.environ | {"SPACE_API_URL": url, "SPACE_DATA_PLANE_URL": "", "SPACE_API_TOKEN": key}
        self.environment |= {"SPACE_CA_FILE": str(ca_file or ""), "no_proxy": "*", "XDG_CONFIG_HOME": "/nonexistent"}
        self.timeout = timeout
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            with process:
                process.kill()

    def with_passphrase(self, passphrase):
        self.environment["SPACE_BACKUP_PASSPHRASE"] = passphrase
        return self

    def start(self, *arguments, stdin=subprocess.DEVNULL):
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            [self.path, *arguments], env=self.environment, stdin=stdin, stdout=pipe, stderr=pipe, bufsize=0
        )
        self._started.append(process)
        return process

    def line(self, process):
        assert select.select([process.stdout], [], [], self.timeout)[0], "spacectl printed nothing"
        line = process.stdout.readline()
        assert line, process.stderr.read()
        return line

    def finish(self, process, input=None):
        stdout, stderr = process.communicate(input, timeout=self.timeout)
        return process.returncode, stdout, stderr

    def run(self, *arguments, input=""):
        process = self.start(*arguments, stdin=subprocess.PIPE if input else subprocess.DEVNULL)
        return subprocess.CompletedProcess(arguments, *self.finish(process, input.encode()))

    def text(self, *arguments, input=""):
        result = self.run(*arguments, input=input)
        assert result.returncode == 0, result
        return result.stdout.decode().removesuffix("\n")

    def failure(self, *arguments, status=125, input=""):
        """The message of a run that must fail."""
        result = self.run(*arguments, input=input)
        assert result.returncode == status, result
        assert result.stderr.startswith(b"spacectl: "), result
        return result.stderr.decode()

"""A child process with a socket as standard input, whose output is read without waiting."""

import asyncio
import codecs
import contextlib
import os
import pwd
import signal
import socket
import subprocess
from collections.abc import Iterable
from typing import IO

# More than a pipe holds, so one read takes all that was written before it.
READ_SIZE = 1 << 20


async def wait_until_readable(descriptors: Iterable[int]) -> None:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    with contextlib.ExitStack() as readers:
        for descriptor in descriptors:
            loop.add_reader(descriptor, readable.set)
            readers.callback(loop.remove_reader, descriptor)
        await readable.wait()


class Source:
    def __init__(self, file: IO[bytes] | socket.socket | None) -> None:
        assert file
        self.file = file
        self.at_end = False
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        os.set_blocking(file.fileno(), False)

    def read(self) -> str:
        try:
            data = os.read(self.file.fileno(), READ_SIZE)
        except BlockingIOError:
            return ""
        except ConnectionError:
            data = b""
        self.at_end = not data
        return self._decoder.decode(data)

    def flush(self) -> str:
        return self._decoder.decode(b"", final=True)


class Process:
    def __init__(self, command: str, cwd: str, variables: dict[str, str], account: pwd.struct_passwd) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._child = subprocess.Popen(
                ["/bin/bash", "--norc", "-c", f'cd -- "$1" && exec {command}', "bash", cwd],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=variables,
                user=account.pw_uid,
                group=account.pw_gid,
                extra_groups=os.getgrouplist(account.pw_name, account.pw_gid),
                start_new_session=True,
            )
        self.replies = Source(self._socket)
        self.streams = {"stdout": Source(self._child.stdout), "stderr": Source(self._child.stderr)}
        self._sources = [self.replies, *self.streams.values()]
        self._exit_descriptor = os.pidfd_open(self._child.pid)
        self._sending = asyncio.Lock()

    async def send(self, request: bytes) -> None:
        async with self._sending:
            with contextlib.suppress(OSError):
                await asyncio.get_running_loop().sock_sendall(self._socket, request)

    def signal_group(self, number: int) -> None:
        # Until the child is reaped, no other group can have its ID.
        if self._child.returncode is None:
            os.killpg(self._child.pid, number)

    async def wait_for_news(self) -> bool:
        """Waits for output or for the child's exit. Returns whether it still runs."""
        descriptors = [source.file.fileno() for source in self._sources if not source.at_end]
        await wait_until_readable([self._exit_descriptor, *descriptors])
        return not os.waitid(os.P_PID, self._child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)

    async def reap(self) -> int:
        """Ends what the child left running. Returns its status, or a signal's number negated."""
        self.signal_group(signal.SIGKILL)
        self._socket.shutdown(socket.SHUT_RDWR)
        async with self._sending:
            for source in self._sources:
                source.file.close()
        os.close(self._exit_descriptor)
        return self._child.wait()

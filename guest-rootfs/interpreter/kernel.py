"""The server's side of one kernel process."""

import asyncio
import contextlib
import json
import signal
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from .languages import Cell, Language
from .process import Process
from .sandbox import Sandbox

type Event = dict[str, Any]
type Listener = Callable[[Event], Awaitable[None]]

STARTUP_OUTPUT_KEPT = 4000
INTERRUPTS = 5
INTERRUPT_SECONDS = 2
# A subprocess that is just being forked would miss the signal.
SETTLE_SECONDS = 0.05


class KernelError(Exception):
    """Why a kernel is gone."""

    def __init__(self, name: str, message: str, output: str = "") -> None:
        super().__init__(message)
        self.name, self.output = name, output


def output_event(stream: str, text: str) -> Event:
    return {"type": stream, "text": text, "timestamp": time.time_ns()}


class Kernel:
    def __init__(self, sandbox: Sandbox, language: Language, cwd: str, *, warm: bool) -> None:
        self.end: KernelError | None = None
        self._sandbox, self._language = sandbox, language
        self._identity = sandbox.identity()
        self._executions = 0
        self._listener: Listener | None = None
        self._startup_output = ""
        self._unfinished_line: list[str] = []
        self._ready, self._started, self._done = asyncio.Event(), asyncio.Event(), asyncio.Event()

        command = f"{language.command} {language.warm_option if warm else ''}"
        try:
            self._process = Process(command, cwd, self._identity.variables, sandbox.account)
        except OSError as error:
            raise KernelError("KernelDied", f"The {language.name} kernel cannot start: {error}") from None
        self._relay = asyncio.create_task(self._relay_until_exit())

    async def wait_until_ready(self) -> None:
        await self._ready.wait()
        if self.end:
            raise self.end

    async def run(self, cell: Cell, listener: Listener) -> None:
        """Cancelling this interrupts the cell."""
        # Sent before the cell is, because its first output can be read ahead of the kernel's "started".
        await listener({"type": "number_of_executions", "execution_count": self._executions + 1})
        self._executions += 1
        self._started.clear()
        self._done.clear()
        self._listener = listener
        running = asyncio.create_task(self._submit(self._language.encode(self._with_identity(cell))))
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            self._listener = None
            await self._interrupt(running)
            raise
        if self.end:
            raise self.end

    async def stop(self, reason: KernelError) -> None:
        if not self.end:
            self.end, self._listener = reason, None
            self._process.signal_group(signal.SIGKILL)
        # The relay may be held up by a client that does not read.
        await asyncio.wait([self._relay], timeout=INTERRUPT_SECONDS)

    def _with_identity(self, cell: Cell) -> Cell:
        old, new = self._identity, self._sandbox.identity()
        self._identity = new
        changed = {name: new.variables.get(name) for name, _ in old.variables.items() ^ new.variables.items()}
        return replace(cell, changed_variables=changed, reseed=new.hostname != old.hostname)

    async def _submit(self, request: bytes) -> None:
        if not self.end:
            await self._process.send(request)
            await self._done.wait()

    async def _interrupt(self, running: asyncio.Task[None]) -> None:
        for _ in range(INTERRUPTS):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(INTERRUPT_SECONDS):
                    await self._started.wait()
                    await asyncio.sleep(SETTLE_SECONDS)
                    if not self._done.is_set():
                        self._process.signal_group(signal.SIGINT)
                        await self._process.send(self._language.interrupt_request)
                    await asyncio.shield(running)
                    return
        running.cancel()
        await self.stop(KernelError("KernelDied", self._obituary("was killed because a cell ignored interrupts")))

    def _obituary(self, fate: str) -> str:
        return f"The {self._language.name} kernel {fate}, and its state is lost."

    async def _relay_until_exit(self) -> None:
        running = True
        while running:
            running = await self._process.wait_for_news()
            await self._relay_available()

        status = await self._process.reap()
        fate = f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
        if status == -signal.SIGKILL:
            fate += ", perhaps for lack of memory"
        startup_output = "" if self._ready.is_set() else self._startup_output
        self.end = self.end or KernelError("KernelDied", self._obituary(fate), startup_output)
        for event in self._ready, self._started, self._done:
            event.set()

    async def _relay_available(self) -> None:
        # Events are read first and passed on last, so that none overtakes output that was written before it.
        events = self._read_events()
        for name, stream in self._process.streams.items():
            await self._pass_on_output(name, stream.read())

        for event in events:
            match event.get("type"):
                case "ready":
                    self._ready.set()
                case "started":
                    self._started.set()
                case "result" | "error":
                    await self._pass_on(event)
                case "done":
                    for name, stream in self._process.streams.items():
                        await self._pass_on_output(name, stream.flush())
                    self._listener = None
                    self._done.set()

    def _read_events(self) -> list[Event]:
        *ends, rest = self._process.replies.read().split("\n")
        events = []
        for end in ends:
            # An interrupt can cut a line short.
            with contextlib.suppress(ValueError):
                events.append(json.loads("".join([*self._unfinished_line, end])))
            self._unfinished_line.clear()
        self._unfinished_line.append(rest)
        return [event for event in events if isinstance(event, dict)]

    async def _pass_on_output(self, stream: str, text: str) -> None:
        if not self._ready.is_set():
            self._startup_output = (self._startup_output + text)[-STARTUP_OUTPUT_KEPT:]
        elif text:
            await self._pass_on(output_event(stream, text))

    async def _pass_on(self, event: Event) -> None:
        if self._listener:
            await self._listener(event)

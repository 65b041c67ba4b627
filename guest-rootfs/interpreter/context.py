"""A context runs cells one at a time, and outlives its kernels."""

import asyncio
import uuid

from .kernel import Kernel, KernelError, Listener, output_event
from .languages import Cell, Language
from .sandbox import Sandbox


class Context:
    def __init__(self, sandbox: Sandbox, language: Language, cwd: str) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self._sandbox, self._cwd = sandbox, cwd
        self._kernel: Kernel | None = None
        self._turn = asyncio.Lock()
        self._closed = False

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language.name, "cwd": self._cwd}

    async def start(self, *, warm: bool = False) -> Kernel:
        if self._closed:
            raise KernelError("ContextRemoved", "The context was removed")
        if not self._kernel or self._kernel.end:
            self._kernel = Kernel(self._sandbox, self.language, self._cwd, warm=warm)
        kernel = self._kernel
        await kernel.wait_until_ready()
        return kernel

    async def run(self, cell: Cell, listener: Listener) -> None:
        async with self._turn:
            try:
                if self._kernel and self._kernel.end:
                    await listener(output_event("stderr", f"{self._kernel.end} This cell runs in a new one.\n"))
                kernel = await self.start()
                await kernel.run(cell, listener)
            except KernelError as error:
                if self._kernel and self._kernel.end is error:
                    self._kernel = None
                await listener({"type": "error", "name": error.name, "value": str(error), "traceback": error.output})

    async def restart(self) -> None:
        await self._stop_kernel(KernelError("ContextRestarted", "The context was restarted"))
        await self.start()

    async def close(self) -> None:
        self._closed = True
        await self._stop_kernel(KernelError("ContextRemoved", "The context was removed"))

    async def _stop_kernel(self, reason: KernelError) -> None:
        kernel, self._kernel = self._kernel, None
        if kernel:
            await kernel.stop(reason)

"""IPython, made to send results and errors to the server."""

import asyncio
import contextlib
import importlib
import os
import subprocess
import sys
import traceback
import warnings
from collections.abc import Coroutine
from typing import Any

from IPython.core.async_helpers import get_asyncio_loop
from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from . import channel, results

CELL_PREFIX = "<cell "


def run_on_loop(coroutine: Coroutine[Any, Any, Any]) -> Any:
    loop = get_asyncio_loop()
    task = loop.create_task(coroutine)
    try:
        return loop.run_until_complete(task)
    except KeyboardInterrupt:
        # Or the cell would go on whenever the loop runs again.
        task.cancel()
        return loop.run_until_complete(task)


def wait_until_readable(descriptor: int) -> None:
    """Meanwhile the tasks that cells have left behind run."""
    loop, readable = get_asyncio_loop(), asyncio.Event()
    loop.add_reader(descriptor, readable.set)
    loop.run_until_complete(readable.wait())
    loop.remove_reader(descriptor)


def send_error(error: BaseException) -> None:
    report = traceback.TracebackException.from_exception(error)
    cells = [index for index, frame in enumerate(report.stack) if frame.filename.startswith(CELL_PREFIX)]
    if cells or isinstance(error, SyntaxError):
        del report.stack[: cells[0] if cells else None]
    channel.send("error", name=type(error).__name__, value=str(report), traceback="".join(report.format()))


class Compiler(CachingCompiler):
    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return f"{CELL_PREFIX}{number}>"


class Formatter(DisplayFormatter):
    def format(self, value: object, include: Any = None, exclude: Any = None) -> tuple[results.Bundle, Any]:
        bundle, metadata = super().format(value, include, exclude)
        # An object that has displayed itself leaves the bundle empty.
        return bundle and bundle | results.more_formats(value), metadata


class MainResult(DisplayHook):
    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, bundle: results.Bundle, metadata: object = None) -> None:
        results.send(bundle, main=True)

    def log_output(self, bundle: results.Bundle) -> None:
        pass


class Publisher(DisplayPublisher):
    def publish(self, data: results.Bundle, *_: object, **__: object) -> None:
        results.send(data, main=False)

    def clear_output(self, wait: bool = False) -> None:
        pass


class Shell(InteractiveShell):
    @classmethod
    def create(cls) -> "Shell":
        warnings.filterwarnings("ignore", "To exit: use")
        shell: Shell = cls.instance(
            config=Config(HistoryManager={"enabled": False}),
            colors="nocolor",
            compiler_class=Compiler,
            displayhook_class=MainResult,
            display_pub_class=Publisher,
        )
        shell.loop_runner = run_on_loop
        return shell

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def init_virtualenv(self) -> None:
        pass

    def showtraceback(self, exc_tuple: Any = None, *_: object, **__: object) -> None:
        error = exc_tuple[1] if exc_tuple else sys.exception()
        if error:
            send_error(error)

    def showsyntaxerror(self, *_: object, **__: object) -> None:
        self.showtraceback()

    showindentationerror = showsyntaxerror

    def system(self, command: str) -> None:
        """Runs `!command` on the kernel's own streams. IPython would use a terminal, or swallow interrupts."""
        channel.flush_output()
        shell = os.environ.get("SHELL")
        self.user_ns["_exit_code"] = subprocess.call(self.var_expand(command, depth=1), shell=True, executable=shell)
        importlib.invalidate_caches()

    def ask_exit(self) -> None:
        raise SystemExit

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    def enable_matplotlib(self, gui: str | None = None) -> tuple[None, str]:
        return None, "inline"

    # IPython would keep all output and format every traceback for a history that nobody reads.
    def _tee(self, channel: str) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def _format_exception_for_storage(self, *_: object, **__: object) -> dict[str, object]:
        return {}

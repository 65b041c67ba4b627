"""The routes, and the contexts that they work on."""

import asyncio
import os
from typing import Any

from .context import Context
from .kernel import KernelError
from .languages import ALIASES, JAVASCRIPT, LANGUAGES, PYTHON, Cell, Language
from .sandbox import Sandbox, is_variable
from .web import Exchange, HttpError

KEEPALIVE_SECONDS = 5
HEALTH_WAIT_SECONDS = 3


def optional_text(fields: dict[str, Any], name: str) -> str:
    value = fields.get(name)
    if not isinstance(value, str | None):
        raise HttpError(400, f"{name} must be a string")
    return value or ""


def requested_language(fields: dict[str, Any]) -> Language:
    name = optional_text(fields, "language").lower() or PYTHON.name
    language = LANGUAGES.get(ALIASES.get(name, name))
    if language and language.is_installed():
        return language
    installed = ", ".join(each.name for each in LANGUAGES.values() if each.is_installed())
    advice = ". The stock recipe r-and-java builds a template that has it" if language else ""
    raise HttpError(400, f"This template has no kernel for the language {name}. It has: {installed}{advice}")


def requested_cell(fields: dict[str, Any]) -> Cell:
    code, variables = fields.get("code"), fields.get("env_vars")
    if not isinstance(code, str):
        raise HttpError(400, "code must be a string")
    if variables is None:
        variables = {}
    if not isinstance(variables, dict) or not all(is_variable(*variable) for variable in variables.items()):
        raise HttpError(400, "env_vars must map names without '=' to strings, both without NUL")
    return Cell(code, variables)


async def keep_alive(exchange: Exchange) -> None:
    # Node's fetch gives up on a silent reply, whereas older Python SDKs time a call out by its silence alone.
    while "python" not in exchange.headers.get("user-agent", "").lower():
        await asyncio.sleep(KEEPALIVE_SECONDS)
        await exchange.send_line({"type": "keepalive"})


async def run_cell(exchange: Exchange, context: Context, cell: Cell) -> None:
    keepalives = asyncio.create_task(keep_alive(exchange))
    try:
        await context.run(cell, exchange.send_line)
    finally:
        keepalives.cancel()
    await exchange.send_line({"type": "end_of_execution"})


class Api:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._contexts: dict[str, Context] = {}
        self._defaults: dict[str, Context] = {}
        self._warm = asyncio.Event()

    async def warm_up(self) -> None:
        python = self._default_context(PYTHON)
        # E2B lists this context from the start. Its kernel waits for its first cell.
        self._default_context(JAVASCRIPT)
        await python.start(warm=True)
        self._warm.set()

    async def handle(self, exchange: Exchange) -> None:
        try:
            await self._route(exchange)
        except KernelError as error:
            raise HttpError(500, f"{error}\n{error.output}".strip()) from None

    async def _route(self, exchange: Exchange) -> None:
        match exchange.method, *exchange.path.strip("/").split("/"):
            case "GET", "health":
                await self._report_health(exchange)
            case "POST", "execute":
                await self._execute(exchange)
            case "GET", "contexts":
                exchange.reply([context.describe() for context in self._contexts.values()])
            case "POST", "contexts":
                exchange.reply((await self._create(exchange.fields())).describe())
            case "POST", "contexts", context_id, "restart":
                context = self._find(context_id)
                await context.restart()
                exchange.reply(context.describe())
            case "DELETE", "contexts", context_id:
                context = self._contexts.pop(self._find(context_id).id)
                await context.close()
                exchange.reply(context.describe())
            case _:
                raise HttpError(404, f"There is no route {exchange.method} {exchange.path}")

    async def _report_health(self, exchange: Exchange) -> None:
        # Every poll that this saves leaves the guest's CPU to the warm-up.
        try:
            await asyncio.wait_for(self._warm.wait(), HEALTH_WAIT_SECONDS)
        except TimeoutError:
            raise HttpError(503, "The Python kernel is still warming up") from None
        exchange.reply("OK")

    async def _execute(self, exchange: Exchange) -> None:
        fields = exchange.fields()
        cell = requested_cell(fields)
        context_id = optional_text(fields, "context_id")
        if context_id and optional_text(fields, "language"):
            raise HttpError(400, "Give context_id or language, not both")
        context = self._find(context_id) if context_id else self._default_context(requested_language(fields))
        if problem := context.language.objection(cell):
            raise HttpError(400, problem)
        await exchange.stream(run_cell(exchange, context, cell))

    async def _create(self, fields: dict[str, Any]) -> Context:
        language = requested_language(fields)
        cwd = os.path.normpath(os.path.join(self._sandbox.account.pw_dir, optional_text(fields, "cwd")))
        if not os.path.isdir(cwd):
            raise HttpError(400, f"cwd {cwd} is not a directory")
        context = Context(self._sandbox, language, cwd)
        await context.start()
        self._contexts[context.id] = context
        return context

    def _find(self, context_id: str) -> Context:
        if context_id not in self._contexts:
            raise HttpError(404, f"Context {context_id} not found")
        return self._contexts[context_id]

    def _default_context(self, language: Language) -> Context:
        context = self._defaults.get(language.name)
        if not context or context.id not in self._contexts:
            context = Context(self._sandbox, language, self._sandbox.account.pw_dir)
            self._defaults[language.name] = self._contexts[context.id] = context
        return context

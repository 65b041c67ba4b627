"""How each language's kernel is started, and how a cell is put to it.

A kernel is started with a socket as standard input, on which it gets requests. It answers there with JSON lines:
`ready` once, then for each request `started`, any number of `result` and `error`, and `done`.
"""

import base64
import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

HERE = Path(__file__).parent
SOCKET_TO_DESCRIPTOR_3 = "3<&0 </dev/null"
# For a kernel that cannot open a socket by its number: it reads descriptor 3, and writes to 4.
SOCKET_TO_PIPES = "5<&0 3< <(trap '' INT; exec cat <&5) 4> >(trap '' INT; exec cat >&5) </dev/null"


@dataclass(frozen=True)
class Cell:
    code: str
    # For this cell alone.
    variables: dict[str, str]
    # For good, before the cell runs. None removes a variable.
    changed_variables: dict[str, str | None] = field(default_factory=dict)
    reseed: bool = False


@dataclass(frozen=True)
class Language:
    name: str
    command: str
    warm_option: str = ""
    # Sent along with SIGINT.
    interrupt_request: bytes = b""
    # A file that only some templates have.
    needs: str = ""

    def is_installed(self) -> bool:
        return not self.needs or Path(self.needs).exists()

    def objection(self, cell: Cell) -> str | None:
        return None

    def encode(self, cell: Cell) -> bytes:
        return json.dumps(asdict(cell)).encode() + b"\n"


def is_bash_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name))


def bash_quote(text: str) -> str:
    """Quotes text so that it fits on one line."""
    return "$'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"


class Bash(Language):
    """Its kernel is an interactive shell, and so a request is what one would type."""

    def objection(self, cell: Cell) -> str | None:
        if "\0" in cell.code:
            return "bash code cannot contain NUL"
        return next(
            (f"{name} is not a variable name in bash" for name in cell.variables if not is_bash_name(name)), None
        )

    def encode(self, cell: Cell) -> bytes:
        preparations = [
            f"unset -v {name}" if value is None else f"export {name}={bash_quote(value)}"
            for name, value in cell.changed_variables.items()
            if is_bash_name(name)
        ]
        if cell.reseed:
            preparations.append("RANDOM=$SRANDOM HOSTNAME=$(</proc/sys/kernel/hostname)")
        variables = "".join(f"{name}={bash_quote(value)} " for name, value in cell.variables.items())
        # Unlike eval, source runs it as a script: no job numbers are printed, and nothing spills into the next line.
        script = "builtin source /dev/fd/212 212<<<" + bash_quote(cell.code + "\n")
        # An interrupt or a syntax error drops the rest of its line. The redirections hide our part from `set -x`.
        lines = [f"{{ {command}; }} 2>/dev/null" for command in preparations] + [
            f"{{ __space_started; }} 2>/dev/null; {variables}{script} </dev/null",
            "{ __space_done $?; } 2>/dev/null",
        ]
        return "\n".join([*lines, ""]).encode(errors="replace")


class Java(Language):
    """The JDK has no parser for JSON, so a request is words in base64: the code, and then names and values."""

    def encode(self, cell: Cell) -> bytes:
        words = [cell.code, *(word for variable in cell.variables.items() for word in variable)]
        return b" ".join(base64.b64encode(word.encode(errors="replace")) for word in words) + b"\n"


def on_node(name: str) -> Language:
    # With --eval, require() and import() start at the working directory, and Node's modules are globals.
    main = f"require(`{HERE}/javascript/kernel.js`)(`{name}`, (name, options) => import(name, options))"
    return Language(
        name,
        # Those checks would end Node once an interrupt has cut a callback short.
        f"node --no-force-async-hooks-checks --eval '{main}' {SOCKET_TO_DESCRIPTOR_3}",
        interrupt_request=b'{"interrupt": true}\n',
    )


PYTHON = Language("python", f"/usr/bin/python3 -P -m {__package__}.python {SOCKET_TO_DESCRIPTOR_3}", "--warm")
JAVASCRIPT, TYPESCRIPT = on_node("javascript"), on_node("typescript")
BASH = Bash("bash", f"/bin/bash --noediting --rcfile {HERE}/bash/kernel.sh -i")
# The recipe r-and-java installs what these two need.
R = Language("r", f"Rscript {HERE}/r/kernel.R {SOCKET_TO_PIPES}", needs="/usr/lib/R/site-library/jsonlite")
JAVA = Java("java", f"java --class-path {HERE}/java Kernel {SOCKET_TO_PIPES}", needs=f"{HERE}/java/Kernel.class")

LANGUAGES = {language.name: language for language in (PYTHON, JAVASCRIPT, TYPESCRIPT, BASH, R, JAVA)}
ALIASES = {"js": "javascript", "ts": "typescript"}

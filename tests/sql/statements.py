"""Finds the SQL in a tree's C sources. It reads the preprocessor's output, in which macros are expanded."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

FOLDERS = ("src", "upgrade", "firstboot")
PREPROCESS = ["cc", "-E", "-std=gnu23", "-D_GNU_SOURCE", "-Isrc", "-I.", "-I/usr/include/postgresql"]

STATEMENT = r"\s*(SELECT\b|INSERT INTO|UPDATE \w+ (AS \w+ )?SET|DELETE FROM|WITH (RECURSIVE )?\w+ )"
STRING = r'"(?:[^"\\\n]|\\.)*"'
LINE_MARKER = re.compile(r'^# (\d+) "(.*)".*\n', re.MULTILINE)
TOKEN = re.compile(rf"""(?:{STRING}\s*)+|'(?:[^'\\]|\\.)+'|\(const Query\)|[][(){{}},]""")


@dataclass(frozen=True)
class Statement:
    path: str
    text: str
    arguments: int | None  # None if the text reaches SQL() through a variable, or goes to psql.


def own_code(tree, path):
    """The preprocessed file, without the system's headers."""
    output = subprocess.run([*PREPROCESS, path], cwd=tree, check=True, text=True, stdout=subprocess.PIPE).stdout
    pieces = LINE_MARKER.split(output)
    return "".join(code for origin, code in zip(pieces[2::3], pieces[3::3], strict=True) if origin[0] != "/")


def unquote(literals):
    text = "".join(literal[1:-1] for literal in re.findall(STRING, literals))
    return re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], text)


def group_at(tokens, start):
    """The end of the bracket that opens there, and the number of commas directly inside it."""
    depth = commas = 0
    for index in range(start, len(tokens)):
        depth += (tokens[index] in ("(", "[", "{")) - (tokens[index] in (")", "]", "}"))
        commas += depth == 1 and tokens[index] == ","
        if depth == 0:
            return index, commas
    raise ValueError("a bracket is not closed")


def strings_in(code):
    """Each string, with the number of arguments if it is the text of an SQL().

    That macro expands to (const Query) { (TEXT), (const Parameter[]) { ARGUMENT, ARGUMENT, {} } }.
    """
    tokens = TOKEN.findall(code)
    arguments = {}
    for index, token in enumerate(tokens):
        if token == "(const Query)":
            text_end, _ = group_at(tokens, index + 2)
            _, count = group_at(tokens, tokens.index("{", text_end))
            arguments |= dict.fromkeys(range(index + 2, text_end), count)
    return [(unquote(token), arguments.get(index)) for index, token in enumerate(tokens) if token[0] == '"']


def split_script(text, is_for_psql):
    if is_for_psql:
        text = re.sub(r"(?<!:):'\w+'", "NULL", re.sub(r"\\g\w+", ";", text))
    return re.findall(r"(?:'[^']*'|\$\$.*?\$\$|[^;])+", text)


def statements_of(tree, path):
    found = []
    for text, arguments in strings_in(own_code(tree, path)):
        for piece in split_script(text.replace("%d", "0"), is_for_psql=arguments is None):
            # What printf completes cannot be checked.
            if re.match(STATEMENT, piece) and not re.search(r"%s\b", piece):
                found.append(Statement(path, piece, arguments))
    return found


def find_statements(tree):
    paths = sorted(path for folder in FOLDERS for path in (tree / folder).rglob("*.c"))
    paths = [str(path.relative_to(tree)) for path in paths if re.search(rf'SQL\(|"{STATEMENT}', path.read_text())]
    with ThreadPoolExecutor(2) as pool:
        return [each for found in pool.map(lambda path: statements_of(tree, path), paths) for each in found]

"""Dockerfiles in the manner of real projects give the files and settings that the same engine gives outside a node.

Their images are stand-ins, in which a tool such as pip only records how it was called.
"""

import hashlib
import re
import stat
import tarfile
from pathlib import Path

import pytest

from tests.harness import registry as registries
from tests.harness.engine import Engine
from tests.harness.registry import busybox_layer, image_archive, tar_of
from tests.harness.spacectl import Spacectl

pytestmark = pytest.mark.slow

DOCKERFILES = sorted((Path(__file__).parent / "dockerfiles").iterdir())
OPTIONS = {
    "node-secret": ["--secret=id=npmrc,src=CONTEXT/.npmrc"],
    "pnpm-monorepo": ["--target=release"],
    "variables": ["--build-arg=GIVEN=a $b"],
}
# What the start command leaves, as the base's entry point or the file's own got it.
STARTED = {"postgres": "postgres -c fsync=off", "django": "gunicorn site.wsgi", "python-pip": "src/main.py"}

RECORDER = b'#!/bin/sh\necho "$(id -u) $(umask) $PWD ${0##*/} $*" | tee -a /var/calls\n'
STARTER = b'#!/bin/sh\necho "$*" >/dev/shm/started\n'
# Each of the three takes an ID and then a name, and like the real ones refuses either if it is taken.
ADD_ACCOUNT = b"""#!/bin/sh -e
for name; do case $name in [0-9]*) id=$name ;; esac; done
[ "${0##*/}" = addgroup ] && file=/etc/group || file=/etc/passwd
if grep -E "^$name:|:x:$id:" $file; then exit 4; fi
grep -q ":x:$id:" /etc/group || echo "$name:x:$id:" >>/etc/group
[ $file = /etc/passwd ] || exit 0
echo "$name:x:$id:$id::/home/$name:/bin/sh" >>/etc/passwd
mkdir "/home/$name" && chown "$id:$id" "/home/$name"
"""
TOOLS = ["apt-get", "cargo", "conda", "go", "mvn", "npm", "pip", "pnpm", "poetry", "yarn"]

CONTEXT = {
    **dict.fromkeys(["requirements.txt", "pyproject.toml", "uv.lock", "package.json", "package-lock.json"], b"any\n"),
    **dict.fromkeys([".npmrc", "a name with spaces", "src/main.py", "src/.hidden", "src/schema.sql"], b"other\n"),
    "entrypoint.sh": STARTER,
    "setup_env.sh": b"mkdir /testbed\r\nconda create -n testbed\r\n",
    "archive.tar.gz": tar_of({"bin": None, "bin/tool": b"packed", "link": "bin/tool"}, "w:gz"),
    "ignored.log": b"",
    ".dockerignore": b"*.log\n",
}

BUSYBOX = "/lib/modules/.space/busybox"
LISTING = f"""
{BUSYBOX} find / -xdev -mindepth 1 -exec {BUSYBOX} stat -c '%n|%f|%u|%g|%N' {{}} +
{BUSYBOX} find / -xdev -type f -exec {BUSYBOX} md5sum {{}} +
"""
# What docs/templates.md says that a build adds, and what is mounted.
ACCOUNT_FILES = {"/etc/passwd", "/etc/group", "/etc/shadow"}
MOUNTED = {"/dev", "/proc", "/sys", "/run", "/lib/modules"}
ADDED = re.compile(
    r"/(tmp|root|lib|home|home/user|etc|etc/(hosts|hostname|resolv\.conf|passwd|group)|usr|usr/local|usr/local/share"
    r"|etc/(profile\.d|sudoers\.d)(/00-space-.*|/user)?|(etc/ssl|usr/local/share/ca-certificates|.*\.pki)(/.*)?"
    r"|home/\w+)"
)


def stand_in(files=None, **config):
    accounts = {
        "etc/passwd": b"root:x:0:0:root:/root:/bin/sh\n",
        "etc/group": b"root:x:0:\n",
        "root": None,
        "home": None,
    }
    tools = {f"bin/{name}": RECORDER for name in TOOLS} | dict.fromkeys(
        ["bin/useradd", "bin/adduser", "bin/addgroup"], ADD_ACCOUNT
    )
    tools |= dict.fromkeys(["bin/python", "bin/node", "bin/uvicorn"], STARTER)
    calls = tar_of({"var": None, "var/calls": b""}, modes={"var/calls": 0o666})
    return image_archive([busybox_layer(), tar_of(accounts | tools), calls, tar_of(files or {})], **config)


@pytest.fixture(scope="module")
def engine(node, admin, tmp_path_factory):
    node_account = {"etc/passwd": b"root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n"}
    node_account["etc/group"] = b"root:x:0:\nnode:x:1000:\n"
    pages = {f"usr/share/nginx/html/{name}.html": b"page" for name in ("index", "50x")}
    images = {
        "library/python:3.13-slim": stand_in(Env=["PATH=/usr/local/bin:/bin", "LANG=C.UTF-8"], Cmd=["false"]),
        "library/ubuntu:24.04": stand_in(Cmd=["false"]),
        "library/node:22-alpine": stand_in(node_account, Env=["NODE_VERSION=22"]),
        "library/golang:1.25": stand_in(WorkingDir="/go"),
        "library/rust:1": stand_in(),
        "library/nginx:1.27": stand_in(pages, Entrypoint=["false"]),
        "library/postgres:17": stand_in({"bin/enter": STARTER}, Entrypoint=["enter"], Cmd=["false"]),
        "astral-sh/uv:0.9": image_archive([tar_of({"uv": RECORDER, "uvx": "uv"})]),
        "distroless/static:nonroot": image_archive([tar_of({"etc": None})], User="65532", WorkingDir="/"),
        "acme/onbuild:1": stand_in(OnBuild=["COPY requirements.txt /triggered"]),
        "acme/strict-shell:1": stand_in(Shell=["/bin/sh", "-eu", "-c"]),
    }
    with registries.running(node, admin, tmp_path_factory.mktemp("registry"), needs_login=False) as registry:
        for name, archive in images.items():
            registry.push(name, archive)
        with Engine(registry, tmp_path_factory.mktemp("engine")) as started:
            yield started


def files_outside(archive):
    kinds = {tarfile.DIRTYPE: stat.S_IFDIR, tarfile.SYMTYPE: stat.S_IFLNK, tarfile.FIFOTYPE: stat.S_IFIFO}
    files = {}
    for each in archive:
        contents = archive.extractfile(each).read() if each.isfile() or each.islnk() else None
        summary = each.linkname if contents is None else hashlib.md5(contents).hexdigest()
        files[f"/{each.name}"] = [kinds.get(each.type, stat.S_IFREG) | each.mode & 0o7777, each.uid, each.gid, summary]
    return files


def files_inside(sandbox):
    files = {}
    for line in sandbox.sh([BUSYBOX, "sh", "-ec", LISTING], user="root").splitlines():
        if line.startswith("/"):
            path, mode, uid, gid, shown = line.split("|")
            files[path] = [int(mode, 16), int(uid), int(gid), shown.partition("' -> '")[2].removesuffix("'")]
        else:
            files[line[34:]][3] = line[:32]
    return files


def assert_same_files(sandbox, archive):
    inside, outside = files_inside(sandbox), files_outside(archive)
    for path in ACCOUNT_FILES & outside.keys():
        own = archive.extractfile(path[1:]).read().decode().splitlines()
        lines = sandbox.sh([BUSYBOX, "cat", path], user="root").splitlines()
        assert [line for line in lines if line in own or not line.startswith("user:")] == own
        inside[path][3] = outside[path][3]

    expected = {path: entry for path, entry in outside.items() if path not in MOUNTED}
    assert {path: inside.get(path) for path in expected} == expected
    assert [path for path in inside.keys() - outside.keys() - MOUNTED if not ADDED.fullmatch(path)] == []


def assert_same_settings(sandbox, config):
    variables = sandbox.sh([BUSYBOX, "env"]).splitlines()
    assert [variable for variable in config["Env"] if variable not in variables] == []
    if config["WorkingDir"]:
        assert Path(sandbox.sh([BUSYBOX, "pwd"])) == Path(config["WorkingDir"])

    user, _, group = (config["User"] or "0").partition(":")
    assert sandbox.sh([BUSYBOX, "id", "-u" if user.isdigit() else "-un"]) == user
    if group:
        assert sandbox.sh([BUSYBOX, "id", "-g" if group.isdigit() else "-gn"]) == group


@pytest.mark.parametrize("dockerfile", DOCKERFILES, ids=lambda path: path.stem)
def test_a_dockerfile(node, tenant, engine, dockerfile):
    context = engine.new_directory(dockerfile.stem)
    for name, contents in (CONTEXT | {"Dockerfile": dockerfile.read_bytes()}).items():
        (context / name).parent.mkdir(exist_ok=True)
        (context / name).write_bytes(contents)
    (context / "link-to-requirements").symlink_to("requirements.txt")

    def options(directory):
        return [option.replace("CONTEXT", str(directory)) for option in OPTIONS.get(dockerfile.stem, [])]

    archive, config = engine.build(context, *options(f"/work/{context.name}"))
    with Spacectl(node.spacectl, node.url, tenant.key, timeout=600) as ctl:
        ctl.text("template", "build", dockerfile.stem, str(context), *options(context))

    sandbox = tenant.create(template=dockerfile.stem)
    with archive:
        assert_same_files(sandbox, archive)
    assert_same_settings(sandbox, config)
    if dockerfile.stem in STARTED:
        assert sandbox.sh("cat /dev/shm/started") == STARTED[dockerfile.stem]
    sandbox.delete()

"""spacectl gives away nothing of the user's, and lets neither a guest nor a name act on the user's machine."""

import csv
import io
import json
import os
import stat
import tarfile

import pytest

from tests.harness import inside
from tests.harness.accounts import new_key, organization_of
from tests.harness.client import bare, unique

DOCKERFILE = "FROM template://missing\n"


def make_context(directory, files):
    for name, data in ({"Dockerfile": DOCKERFILE.encode(), "secret.env": b"", "kept": b""} | files).items():
        (directory / name).write_bytes(data)


@pytest.mark.parametrize("name", [".dockerignore", "Dockerfile.dockerignore", "Dockerfile"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_build_is_refused_when_a_file_is_not_utf8(api, ctl, tmp_path, name, encoding):
    text = DOCKERFILE if name == "Dockerfile" else "secret.env\r\n"
    make_context(tmp_path, {name: (text + ("# é\n" if encoding == "cp1252" else "")).encode(encoding)})
    message = ctl.failure("template", "build", "app", tmp_path)
    assert f"{tmp_path / name} is not UTF-8" in message and "UTF-16" in message
    assert all(template["shared"] for template in api.items("/v1/templates"))


@pytest.mark.parametrize(
    "files",
    [
        {".dockerignore": "secret.env\r\nlogs\r\n".encode("utf-8-sig")},
        {".dockerignore": b"logs\rsecret.env\r"},
        {".dockerignore": b"kept\n", "Dockerfile.dockerignore": b"secret.env\n"},
    ],
    ids=["windows", "carriage-returns", "named-after-the-dockerfile"],
)
def test_ignored_file_is_not_uploaded(node, api, ctl, tmp_path, files):
    make_context(tmp_path, files)
    # The tag is refused only once the context has been uploaded, so there is no build to wait for.
    assert "no tag" in ctl.failure("template", "build", "app", tmp_path, "--tag", ".bad")
    blob = inside.sql(node, f"SELECT id FROM blobs WHERE organization_id = '{bare(organization_of(api))}'")
    names = inside.output(node, f"tar tf {inside.POOL}/blobs/{blob}/*").split()
    assert "kept" in names and "secret.env" not in names


def test_copy_does_not_follow_what_an_earlier_copy_planted(ctl, sandbox, tmp_path):
    victim = tmp_path / "home"
    victim.mkdir()
    (victim / "profile").write_text("mine")
    sandbox.sh(f"mkdir out; cd out; ln -s {victim}/profile report; ln -s {victim} results; touch open; chmod 666 open")
    umask = os.umask(0o022)
    try:
        ctl.text("cp", f"{sandbox.id}:out", tmp_path)
    finally:
        os.umask(umask)

    sandbox.sh("echo theirs >report; mkdir results; echo theirs >results/profile")
    for name in ("report", "results"):
        assert "symbolic link" in ctl.failure("cp", f"{sandbox.id}:{name}", tmp_path / "out")
    assert (victim / "profile").read_text() == "mine"
    assert stat.S_IMODE((tmp_path / "out/open").stat().st_mode) == 0o644


@pytest.mark.parametrize("start", ["\t=1+1", "\r=1+1", " =1+1", "\x1b[2J", "\x9b2J"])
def test_name_in_csv_is_no_formula_and_no_control_sequence(node, api, ctl, sandbox, start):
    name = json.dumps(start + unique("org"))
    organization = bare(organization_of(api))
    inside.sql(node, f"UPDATE organizations SET name = '{name}'::jsonb #>> '{{}}' WHERE id = '{organization}'")
    sandbox.delete()
    (record, *_) = csv.DictReader(io.StringIO(ctl.text("usage", "--csv"), newline=""))
    assert record["organization_name"].isprintable()
    assert record["organization_name"].lstrip()[0] not in "=+-@"


def test_support_bundle_holds_no_whole_sandbox_id_and_no_token(node, api, admin_ctl, sandbox, tmp_path):
    sandbox.act("pause")
    sandbox.act("resume")
    compact = sandbox.uuid.replace("-", "")
    token = api.get(f"/sandboxes/{compact}")["envdAccessToken"]
    node.run(f"echo 'host 8000-{compact} token {token}' | systemd-cat -p warning; journalctl --sync")
    admin_ctl.text("node", "support-bundle", tmp_path / "bundle.tar.gz")
    with tarfile.open(tmp_path / "bundle.tar.gz") as bundle:
        text = "".join(bundle.extractfile(each).read().decode() for each in bundle)

    assert sandbox.uuid[:18] in text
    assert sandbox.uuid[-12:] not in text
    assert token[:20] not in text


def test_rotation_ends_the_tokens_of_a_sandbox_and_a_volume(admin, api, ctl, sandbox):
    volume = ctl.text("volume", "create", "data", "64")
    other = new_key(admin, api)

    def tokens():
        access = other.get(f"/sandboxes/{sandbox.uuid.replace('-', '')}")["envdAccessToken"]
        return {access, other.get(f"/volumes/{volume}")["token"]}

    before = tokens()
    assert tokens() == before
    ctl.text("rotate", sandbox.id)
    ctl.text("volume", "rotate", "data")
    assert not tokens() & before

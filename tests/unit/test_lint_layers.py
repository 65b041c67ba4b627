"""scripts/lint-layers refuses each kind of breach, and nothing that the layers allow."""

import subprocess

import pytest

from tests.harness.node import REPO


def lint(root, path, line):
    files = {"src/lib/meson.build": "subdir('base')\nsubdir('http')\nsubdir('service')\n", path: f"\n{line}\n"}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return subprocess.run([REPO / "scripts/lint-layers", root], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("path", "line", "reason"),
    [
        ("src/api/native/a.c", 'query = SQL("SELECT 1");', "SQL belongs"),
        ("src/api/proxy/a.h", "r = db_transact(db, body, NULL);", "SQL belongs"),
        ("src/api/e2b/a/b.c", '#include "api/native/call.h"', "wire format"),
        ("src/api/mcp/a.c", '#include "api/e2b/call.h"', "wire format"),
        ("src/api/router/a.c", '#include "api/mcp/server.h"', "wire format"),
        ("src/webhooks/a.c", '#include "gateway/rules.h"', "each other"),
        ("upgrade/a.c", '#include "firstboot/setup.h"', "each other"),
        ("src/link/a.c", '#include "../ingress/relay.h"', "by its path"),
        ("src/link/meson.build", "  '../ingress/relay.c',", "must not compile"),
        ("src/lib/base/a.c", '#include "lib/service/service.h"', "is below"),
        ("src/lib/base/a.c", '#include "worker/worker.h"', "a program"),
        ("src/lib/service/a.c", '#include "lib/http/server.h"', "HTTP"),
        ("src/lib/new/a.c", '#include "lib/base/text.h"', "no place"),
    ],
)
def test_a_breach_is_refused_with_its_line(tmp_path, path, line, reason):
    result = lint(tmp_path, path, line)

    assert result.returncode == 1
    assert result.stderr.startswith(f"{path}:2: ")
    assert reason in result.stderr


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("src/api/dispatch.c", '#include "api/e2b/call.h"'),
        ("src/api/e2b/a/b.c", '#include "api/router/call.h"'),
        ("src/api/main.c", "r = db_new(db_pool_size(8), NEVER, &db);"),
        ("src/admin/a.c", '#include "upgrade/backup.h"'),
        ("src/lib/service/a.c", '#include "lib/base/text.h"'),
        ("src/lib/service/a.c", 'query = SQL("SELECT 1");'),
    ],
)
def test_what_the_layers_allow_passes(tmp_path, path, line):
    result = lint(tmp_path, path, line)

    assert (result.returncode, result.stderr) == (0, "")

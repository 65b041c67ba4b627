"""The environments of scripts/layers/sdks."""

import functools
import os
import site
import subprocess
import sys
from pathlib import Path

from tests.harness.node import REPO


@functools.cache
def layer():
    return Path(
        subprocess.run([REPO / "scripts/layers/sdks"], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    )


def make_importable(environment):
    (packages,) = (layer() / environment).glob("lib/python*/site-packages")
    sys.path.insert(0, str(packages))
    site.addsitedir(packages)


def output(command, cwd=REPO, **variables):
    """The output of a command that must succeed."""
    variables = os.environ | {"NO_PROXY": "*", "no_proxy": "*"} | variables
    result = subprocess.run(command, env=variables, cwd=cwd, text=True, capture_output=True, timeout=850)
    assert result.returncode == 0, result.stdout[-16000:] + result.stderr[-4000:]
    return result.stdout


def python(environment, *arguments, **options):
    return output([layer() / environment / "bin/python", *arguments], **options)

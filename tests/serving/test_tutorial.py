"""The tutorial's commands, run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from broker import free_port


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_tutorial_goes_from_exports_to_revenue(tmp_path):
    text = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("8080", str(free_port()))
    shown = subprocess.run(
        ["bash", "-ec", f"trap 'kill $! 2> /dev/null || true' EXIT\n{script}"],
        cwd=tmp_path,
        env=os.environ
        | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "localhost"},
        capture_output=True,
        text=True,
    )
    assert shown.returncode == 0, shown.stderr
    together = r"neighbors  mug  Blue mug\n.*neighbors  tea  Assam tea\n.*gloves  Garden gloves\n.*from spade"
    assert re.search(together, shown.stdout), shown.stdout
    for words in ('"fields":{"title":"Blue mug","price":8.5}', '"accepted":3', "1 orders, revenue 17.00"):
        assert words in shown.stdout

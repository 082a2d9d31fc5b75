import os
import subprocess
import sys
from pathlib import Path


def test_the_demo_shows_what_it_says_with_the_real_model(pytestconfig, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = subprocess.check_output(
        ["bash", pytestconfig.rootpath / "examples" / "demo.sh"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        text=True,
    )
    refund, sale, added, edited, deleted = (
        part.split("\n\n")[0] for part in output.split("\n$ ") if part.startswith("kappadex search")
    )
    assert "within 30 days" in refund
    assert "SPRING25" in sale
    assert "docs/workshop.md" in added
    assert "within 14 days" in edited
    assert "1. docs/" in deleted
    assert "SPRING25" not in deleted
    assert "Generation 2 is live" in output
    assert "The drill passed." in output
    assert not list(tmp_path.iterdir())

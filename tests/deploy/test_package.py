import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    (file,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(file) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "kappadex").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def test_the_pins_are_up_to_date_and_name_no_address():
    text = (ROOT / "requirements.txt").read_text()
    assert "://" not in text
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = map(Requirement, project["project"]["dependencies"] + project["dependency-groups"]["dev"])
    unmet = [
        str(need)
        for need in needed
        if not (pin := pins.get(canonicalize_name(need.name))) or pin not in need.specifier
    ]
    assert unmet == [], "Run `make requirements`."

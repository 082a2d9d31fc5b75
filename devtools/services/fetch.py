"""Finds programs, and downloads them once into a cache that all of a user's checkouts share."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


class Missing(Exception):
    """A service cannot run on this machine. The message says how to get it."""


def find_program(name: str, how_to_get: str, *folders: Path) -> str:
    """Look in `folders`, then on PATH."""
    path = os.pathsep.join([*map(str, folders), *os.get_exec_path()])
    if found := shutil.which(name, path=path):
        return found
    raise Missing(f"`{name}` was not found. {how_to_get}")


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, filled by the first process that asks while the others wait."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kappadex-services"
    root.mkdir(parents=True, exist_ok=True)
    folder = root / name
    # A marker, not a rename: conda packages hold the path that they were installed at.
    complete = folder / ".complete"
    with FileLock(root / f"{name}.lock"):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder)
            complete.touch()
    return folder


def maven_classpath(name: str, *artifacts: str) -> str:
    """A Java class path of `artifacts` (GROUP:ARTIFACT:VERSION) and all that they need to run."""
    dependencies = "".join(
        "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>".format(
            *artifact.split(":")
        )
        for artifact in artifacts
    )

    def fill(folder: Path) -> None:
        mvn = find_program("mvn", "Install Maven (Debian: apt-get install maven).")
        folder.mkdir()
        pom = folder / "pom.xml"
        pom.write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>kappadex</groupId>"
            f"<artifactId>{name}</artifactId><version>0</version>"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
        options = ["-DincludeScope=runtime", "-DoutputDirectory=jars"]
        _download(name, [mvn, "--batch-mode", "--quiet", "--file", str(pom), COPY_DEPENDENCIES, *options])

    digest = hashlib.sha256(dependencies.encode()).hexdigest()[:12]
    return str(cached(f"{name}-{digest}", fill) / "jars" / "*")


def conda_program(package: str, program: str) -> str:
    """The path of `program` from conda-forge's `package`, which may end in =VERSION."""

    def fill(folder: Path) -> None:
        micromamba = find_program("micromamba", f"Install it, to fetch conda-forge's {package}.")
        options = ["--yes", "--quiet", "--prefix", str(folder), "--channel", "conda-forge"]
        _download(package, [micromamba, "create", *options, package])

    return str(cached(package.replace("=", "-"), fill) / "bin" / program)


def _download(name: str, command: list[str]) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise Missing(f"Could not download {name}. Check the network, then try again.\n{done.stdout[-1500:]}")

"""Runs Java servers with little memory and a quick start."""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from devtools.services.fetch import Missing, find_program, maven_classpath

LOGGING = ("org.slf4j:slf4j-api:2.0.17", "org.slf4j:slf4j-simple:2.0.17")
HOW_TO_GET = "Install Java 17 or later (Debian: apt-get install default-jre-headless)."


def java_command(name: str, *artifacts: str) -> list[str]:
    """`java` with Maven's `artifacts` on its class path. Add a main class and its arguments."""
    java = find_program("java", HOW_TO_GET)
    version = re.search(r"\d+", subprocess.run([java, "--version"], capture_output=True, text=True).stdout)
    if not version or int(version[0]) < 17:
        raise Missing(f"{java} is too old. {HOW_TO_GET}")
    return [
        java,
        *("-Xms64m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
        "-Djava.net.preferIPv4Stack=true",
        "-Dorg.slf4j.simpleLogger.showDateTime=true",
        *("-cp", maven_classpath(name, *artifacts, *LOGGING)),
    ]


def write_properties(file: Path, properties: Mapping[str, object]) -> str:
    file.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    return str(file)

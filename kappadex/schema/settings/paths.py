"""Paths in the configuration start from the configuration file's folder."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo


def anchor(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder") or Path.cwd()
    return folder / path.expanduser()


SettingsPath = Annotated[Path, AfterValidator(anchor)]

"""Paths in the configuration start from the configuration file's folder."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo


def anchor(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("holds a NUL character")
    folder: Path = (info.context or {}).get("folder") or Path.cwd()
    return folder / os.path.expanduser(path)


SettingsPath = Annotated[Path, AfterValidator(anchor)]

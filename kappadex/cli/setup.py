"""`init`, and the source that a folder on the command line stands for."""

import json
import os
import shlex
from argparse import ArgumentTypeError, Namespace
from pathlib import Path

from kappadex.cli import usage
from kappadex.cli.commands import show
from kappadex.schema.errors import BadInput, Refused
from kappadex.schema.settings import FILE_NAME, Settings
from kappadex.schema.settings.sources import FolderSettings
from kappadex.schema.validation import validate

_TEMPLATE = """\
# Every key has a default. Paths start from this file's folder.
data_dir = ".kappadex"

[sources.{name}]
type = "folder"
path = {path}
# exclude = ["drafts/"]
# acl = ["group:staff"]     # who may read these documents; default: the whole tenant

# A change to these two describes the next generation. Apply it with `kappadex rebuild`.
[chunker]
# max_tokens = 256          # default: the model's window
# overlap_tokens = 0

[embedder]
# type = "onnx"             # onnx | openai | sentence-transformers | hash
# model = "Xenova/all-MiniLM-L6-v2"   # default: this one, or a multilingual one if the documents need it

[api]
# port = 8420               # on 127.0.0.1 unless `host` is set
"""


def init(options: Namespace) -> int:
    file, folder = Path(options.config or FILE_NAME), Path(options.folder or "docs")
    if file.exists():
        raise Refused(f"{file} exists already.", hint="Edit it, or remove it first.")
    name = source_name(folder)
    path = folder if folder.is_absolute() else Path(os.path.relpath(folder, file.parent))
    key = name if name.isascii() and name.replace("-", "").replace("_", "").isalnum() else _quote(name)
    if options.folder is None and not folder.exists():
        folder.mkdir()
    _check_folder(folder)
    file.write_text(_TEMPLATE.format(name=key, path=_quote(path.as_posix())), encoding="utf-8")
    command = shlex.join(["kappadex", "run", *(["--config", options.config] if options.config else [])])
    return show(options, {"message": f"Wrote {file}. Index {folder} with: {command}", "path": str(file)})


def with_folder(settings: Settings, folder: Path) -> Settings:
    """Each folder is a source of its own name, so running another deletes nothing of the first."""
    for source in settings.sources.values():
        if isinstance(source, FolderSettings) and source.path.resolve() == folder.resolve():
            return settings
    _check_folder(folder)
    name = source_name(folder)
    if name in settings.sources:
        raise Refused(
            f"Another source is configured under the name {name}.", hint=f"Add {folder} to {FILE_NAME}."
        )
    added = validate(Settings, {"sources": {name: {"type": "folder", "path": folder}}}).sources
    return settings.model_copy(update={"sources": settings.sources | added})


def source_name(folder: Path) -> str:
    name = Path(os.path.abspath(folder)).name or "root"
    try:
        return usage.SOURCE(name)
    except ArgumentTypeError as error:
        raise usage.Usage(f"The name of the folder {folder} {error}.") from None


def _check_folder(folder: Path) -> None:
    if not folder.is_dir():
        cause = "is not a folder" if folder.exists() else "does not exist"
        raise BadInput(f"{folder} {cause}.", hint="Name the folder that holds the documents.")


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)

"""A model's own files, in a folder or on the hub."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from kappadex.schema.errors import BadInput, Outage

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # the hub reads it once, on import

CONFIG_FILES = ("*config.json", "config_sentence_transformers.json", "modules.json", "tokenizer.json")
_SHAPING_SUFFIXES = (".json", ".txt", ".model", ".onnx", ".onnx_data", ".data", ".safetensors", ".bin")


def is_folder(model: str) -> bool:
    return os.path.isabs(model)


def is_commit(revision: str) -> bool:
    return re.fullmatch("[0-9a-f]{40}", revision) is not None


def folder_revision(model: str) -> str:
    """A hash of the folder's model files."""
    folder = Path(model)
    if not folder.is_dir():
        raise BadInput(f"The model folder {model} does not exist.", hint="Check `model` under [embedder].")
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*"), *folder.glob("[!.]*/*")]):
        if path.suffix in _SHAPING_SUFFIXES and path.is_file():
            try:
                with path.open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").digest()
            except OSError as error:
                raise BadInput(f"Cannot read {path}: {error.strerror}.") from error
            digest.update(os.fsencode(path.relative_to(folder).as_posix()) + content)
    return digest.hexdigest()[:40]


def check_folder(model: str, revision: str | None) -> None:
    if folder_revision(model) != revision:
        raise BadInput(
            f"The files in {model} have changed since this generation was made.",
            hint="Put them back, or run `kappadex rebuild`.",
        )


def cached_commit(model: str, revision: str) -> str | None:
    """None without the list of modules, for want of which sentence-transformers would guess the pooling."""
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model, "modules.json", revision=revision)
    except ValueError:  # not a hub name, which `fetch` explains
        return None
    return Path(config).parent.name if isinstance(config, str) else None


def fetch(model: str, revision: str, patterns: Sequence[str]) -> Path:
    """A folder with those of the model's files that match. A hub model's folder is named after its commit."""
    if is_folder(model):
        return Path(model)
    from huggingface_hub import errors, snapshot_download

    try:
        return Path(snapshot_download(model, revision=revision, allow_patterns=list(patterns)))
    except Exception as error:  # the hub lets its HTTP library's errors through
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        status = getattr(response, "status_code", None)
        if isinstance(error, errors.HFValidationError) or status in (401, 403, 404):
            raise BadInput(
                f"The model {model} (revision {revision}) is neither a folder nor open to you on the hub.",
                hint="Check `model` under [embedder]. A private model needs HF_TOKEN.",
            ) from error
        cause = getattr(error, "strerror", None) or "the hub cannot be reached"
        raise Outage(
            f"Cannot download the model {model}: {cause}.",
            hint="Check the network and HF_ENDPOINT, or set `model` under [embedder] to a folder.",
        ) from error

"""The per-user cache of models that are ready to run. Using one needs no network and no heavy import."""

import hashlib
import json
import logging
import os
import subprocess
import sys
from pathlib import Path

from kappadex.projections.embed.defaults import SCHEME_VERSION
from kappadex.projections.embed.model_files import is_commit
from kappadex.schema.errors import BadInput, Outage, Refused
from kappadex.schema.validation import Model

log = logging.getLogger(__name__)

GRAPH, TOKENIZER, FACTS = "model.onnx", "tokenizer.json", "facts.json"


class Facts(Model):
    """What a model's files say of it."""

    revision: str
    dimension: int
    window_tokens: int
    most_tokens: int | None
    pooling: str
    prompts: dict[str, str]
    lower_case: bool


def variant(precision: str | None, scheme: object = SCHEME_VERSION) -> str:
    return f"int8-{scheme}" if precision == "int8" else "fp32"


def model_home(model: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    name = f"{Path(model).name[:60]}-{hashlib.sha256(model.encode()).hexdigest()[:8]}"
    return cache / "kappadex" / "models" / name


def branch_file(model: str, branch: str) -> Path:
    """Holds the commit that the branch had when first used."""
    return model_home(model) / f"branch-{branch.encode().hex()}"


def prepared_folder(model: str, revision: str, wanted: str) -> Path:
    """The folder of one variant of a model, made now if need be."""
    if wanted not in (variant("int8"), variant("fp32")):
        raise Refused(
            f"This version of kappadex cannot run the {wanted} file of {model}.",
            hint="Run `kappadex rebuild`.",
        )
    commit = revision
    if not is_commit(revision) and os.path.exists(branch := branch_file(model, revision)):
        commit = branch.read_text()
    folder = model_home(model) / f"{commit}-{wanted}"
    if os.path.exists(folder / FACTS):
        return folder
    return _prepare_in_child(model, commit, wanted)


def read_facts(folder: Path) -> Facts:
    return Facts.model_validate_json((folder / FACTS).read_bytes())


def _prepare_in_child(model: str, revision: str, wanted: str) -> Path:
    """Preparing takes several times the model's size in memory, which only an exit gives back."""
    log.info("Preparing the model %s. This happens once.", model)
    quiet = {} if os.isatty(2) else {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    child = subprocess.run(
        [sys.executable, "-P", "-m", f"{__package__}.prepare", model, revision, wanted],
        env=quiet | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=False,
    )
    if child.returncode:
        raise Outage(
            f"Preparing the model {model} ended with status {child.returncode}.",
            hint="Check that memory is free, and try again.",
        )
    answer = json.loads(child.stdout.splitlines()[-1])
    if "folder" in answer:
        return Path(answer["folder"])
    raise (Outage if answer["outage"] else BadInput)(answer["message"], hint=answer["hint"])

"""The child process that downloads, converts and quantises a model into the cache."""

import json
import logging
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
from filelock import FileLock

from kappadex.projections.embed.bert import bert_graph, is_plain_bert
from kappadex.projections.embed.defaults import USE_TORCH, known_pooling, known_window
from kappadex.projections.embed.model_files import CONFIG_FILES, check_folder, fetch, is_commit, is_folder
from kappadex.projections.embed.prepared import FACTS, GRAPH, TOKENIZER, Facts, branch_file, model_home
from kappadex.projections.embed.quantise import calibration_samples, quantise
from kappadex.projections.embed.session import inputs_for, open_session
from kappadex.projections.embed.tables import Tables, lift_tables, store_tables
from kappadex.schema.errors import BadInput, KappadexError, Outage

_POOLING_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


def prepare(model: str, revision: str, wanted: str) -> Path:
    if is_folder(model):
        check_folder(model, revision)
    source = fetch(model, revision, CONFIG_FILES)
    commit = revision if is_folder(model) else source.name
    home = model_home(model)
    home.mkdir(parents=True, exist_ok=True)
    folder, draft = home / f"{commit}-{wanted}", home / "draft"
    with FileLock(home / "lock"):
        if not (folder / FACTS).exists():
            for leftover in (draft, folder):
                shutil.rmtree(leftover, ignore_errors=True)
            draft.mkdir()
            try:
                _build(model, commit, source, draft, int8=wanted != "fp32")
                for file in draft.iterdir():
                    _publish(file, file)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        if not is_commit(revision):
            (home / "branch").write_text(commit)
            _publish(home / "branch", branch_file(model, revision))
    return folder


def _publish(file: Path, target: Path) -> None:
    with file.open("rb") as opened:
        os.fsync(opened.fileno())
    file.replace(target)


def _build(model: str, commit: str, source: Path, draft: Path, *, int8: bool) -> None:
    if not (source / TOKENIZER).is_file():
        raise BadInput(f"The model {model} has no {TOKENIZER}.", hint=USE_TORCH)
    shutil.copyfile(source / TOKENIZER, draft / TOKENIZER)
    samples = calibration_samples(draft / TOKENIZER)
    config = _read(source / "config.json")
    pooling = _pooling(model, source)
    graph, tables = _load_graph(model, commit, config, draft)
    if int8:
        graph = quantise(graph, tables, samples, draft, plain_bert=is_plain_bert(config))
    store_tables(graph.graph, tables, draft)
    onnx.save(graph, draft / GRAPH, save_as_external_data=True, location="weights.bin")
    session = open_session(draft / GRAPH)
    dimension = session.run(None, inputs_for(session, samples[0]))[0].shape[-1]

    sentence = _read(source / "sentence_bert_config.json")
    limits = [
        config.get("max_position_embeddings"),
        _read(source / "tokenizer_config.json").get("model_max_length"),
    ]
    most = min((int(limit) for limit in limits if limit and limit < 1e6), default=None)
    prompts = _read(source / "config_sentence_transformers.json").get("prompts") or {}
    origin = config.get("_name_or_path", "")
    facts = Facts(
        revision=commit,
        dimension=dimension,
        window_tokens=sentence.get("max_seq_length")
        or known_window(model)
        or known_window(origin)
        or most
        or 512,
        most_tokens=most,
        pooling=pooling,
        prompts={name: prompt for name, prompt in prompts.items() if prompt},
        lower_case=sentence.get("do_lower_case", False),
    )
    (draft / FACTS).write_text(facts.model_dump_json(), encoding="utf-8")


def _load_graph(
    model: str, commit: str, config: dict[str, Any], draft: Path
) -> tuple[onnx.ModelProto, Tables]:
    for name in ("onnx/model.onnx", "model.onnx", "model.safetensors"):
        path = fetch(model, commit, [name + "*"]) / name
        if not path.is_file():
            continue
        if path.suffix == ".safetensors":
            return bert_graph(model, config, path)
        # Copied, since onnx refuses weights behind a link, which is all that the hub's cache holds.
        with TemporaryDirectory(dir=draft) as scratch:
            for file in path.parent.glob(path.name + "*"):
                shutil.copyfile(file, Path(scratch) / file.name)
            graph = onnx.load(Path(scratch) / path.name)
        return graph, lift_tables(graph.graph)
    raise BadInput(
        f"The model {model} has no onnx/model.onnx, model.onnx or model.safetensors.", hint=USE_TORCH
    )


def _pooling(model: str, source: Path) -> str:
    """Refuses a sentence-transformers pipeline that does more than pool, whose vectors would be wrong."""
    modules = {module["type"].rpartition(".")[2]: module["path"] for module in _read(source / "modules.json")}
    config = _read(source / modules.get("Pooling", "1_Pooling") / "config.json")
    flags = [
        key.removeprefix("pooling_mode_")
        for key, on in config.items()
        if on is True and key.startswith("pooling_mode_")
    ]
    pooling = (
        config.get("pooling_mode")
        or "+".join(_POOLING_FLAGS.get(flag, flag) for flag in flags)
        or known_pooling(model)
    )
    plain = modules.keys() <= {"Transformer", "Pooling", "Normalize"} and config.get("include_prompt", True)
    if not plain or pooling not in ("mean", "cls", "max", "lasttoken"):
        raise BadInput(f"The model {model} needs more than plain pooling.", hint=USE_TORCH)
    return str(pooling)


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def main(model: str, revision: str, wanted: str) -> None:
    logging.disable(logging.WARNING)  # the libraries' advice is not for our users
    try:
        print(json.dumps({"folder": str(prepare(model, revision, wanted))}))
        return
    except KappadexError as error:
        failure = error
    except (OSError, MemoryError) as error:
        failure = Outage(
            f"Cannot prepare the model {model}: {error!r}.",
            hint="Free some space, or point XDG_CACHE_HOME at a writable folder.",
        )
    except Exception as error:  # the parsers of a model's files share no narrower class
        failure = BadInput(f"Cannot use the files of the model {model}: {error!r:.300}.", hint=USE_TORCH)
    print(
        json.dumps({"outage": isinstance(failure, Outage), "message": failure.message, "hint": failure.hint})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Running a graph on ONNX Runtime, one unpadded text a call."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

# The runtime would otherwise report to its makers. It reads this as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime  # type: ignore[import-untyped]


def open_session(graph: Path | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it keeps a plan for each length of text
    options.log_severity_level = 3
    # That fused step takes five times as long as the two that it replaces.
    return onnxruntime.InferenceSession(
        graph, options, providers=["CPUExecutionProvider"], disabled_optimizers={"SkipLayerNormFusion"}
    )


def inputs_for(
    session: Any, token_ids: Sequence[int], others: dict[str, Any] | None = None
) -> dict[str, Any]:
    ids = np.array([token_ids], dtype=np.int64)
    known = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
        "position_ids": np.arange(ids.size, dtype=np.int64)[None],
        **(others or {}),
    }
    return {wanted.name: known[wanted.name] for wanted in session.get_inputs()}

"""Makes a graph's weights int8, channel by channel. Any change here needs a new SCHEME_VERSION."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper
from tokenizers import Tokenizer

from kappadex.projections.embed.embedder import Vector
from kappadex.projections.embed.session import inputs_for, open_session
from kappadex.projections.embed.tables import Tables, halve_tables

Samples = list[list[int]]

_OUTLIER_CHANNELS = 16
_OUTLIER_RATIO = 2.5
_SHARE_MOVED = 0.6


def calibration_samples(tokenizer_file: Path) -> Samples:
    """The token ids of a few varied paragraphs."""
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.no_padding()
    tokenizer.enable_truncation(128)
    paragraphs = files(__package__).joinpath("calibration.txt").read_text(encoding="utf-8").split("\n\n")
    return [tokenizer.encode(paragraph).ids for paragraph in paragraphs]


def quantise(
    model: onnx.ModelProto, tables: Tables, samples: Samples, folder: Path, *, plain_bert: bool
) -> onnx.ModelProto:
    # Only after the session module, which turns the runtime's telemetry off.
    from onnxruntime.quantization import quantize_dynamic  # type: ignore[import-untyped]

    if plain_bert:
        _drop_padding_masks(model.graph)
    halve_tables(model.graph, tables)
    _tame_outliers(model, samples, tables)
    with TemporaryDirectory(dir=folder) as scratch:
        file = Path(scratch) / "int8.onnx"
        quantize_dynamic(
            model,
            file,
            per_channel=True,
            reduce_range=True,  # for any weights that have no scales of ours
            op_types_to_quantize=["MatMul"],
            extra_options={"MatMulConstBOnly": True, "TensorQuantOverrides": _weight_scales(model.graph)},
        )
        return onnx.load(file)


def _weight_scales(graph: onnx.GraphProto) -> dict[str, list[dict[str, object]]]:
    """The finest scales at which each weight, and the sum of each pair of neighbours, fits in int8.

    Without VNNI, x86 adds the products of such a pair in 16 bits, which larger weights would overflow.
    """
    factors = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
    scales: dict[str, list[dict[str, object]]] = {}
    for tensor in graph.initializer:
        if tensor.name in factors and len(tensor.dims) == 2 and tensor.data_type == TensorProto.FLOAT:
            weights = numpy_helper.to_array(tensor)
            peaks = np.abs(np.vstack([weights, weights[:-1:2] + weights[1::2]])).max(axis=0)
            scales[tensor.name] = [
                {
                    "axis": 1,
                    "scale": np.array(peak / 127 or 1, np.float32),
                    "zero_point": np.array(0, np.int8),
                }
                for peak in peaks
            ]
    return scales


def _drop_padding_masks(graph: onnx.GraphProto) -> None:
    """A lone text has no padding, so BERT's mask only adds zeros to every attention score."""
    makers = {name: node for node in graph.node for name in node.output}
    for node in graph.node:
        if node.op_type == "Softmax" and (masking := makers[node.input[0]]).op_type == "Add":
            scores = makers.get(masking.input[0])
            if scores and scores.op_type in ("Div", "MatMul"):
                node.input[0] = masking.input[0]
    needed = {value.name for value in graph.output}
    for node in reversed(list(graph.node)):
        if needed.isdisjoint(node.output):
            graph.node.remove(node)
        else:
            needed.update(node.input)


def _tame_outliers(model: onnx.ModelProto, samples: Samples, tables: Tables) -> None:
    """Scale a product's few largest input channels down, and their weights up.

    Activations share one int8 scale, so a channel thirty times the others would leave them three bits.
    Moving all of the excess, or rescaling every channel, only hands the problem to the weights.
    """
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}
    uses = Counter(name for node in graph.node for name in node.input)
    products: dict[str, list[NodeProto]] = defaultdict(list)
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights and uses[node.input[1]] == 1:
            products[node.input[0]].append(node)
    for name, peaks in _channel_peaks(model, list(products), samples, tables):
        usual = np.sort(peaks)[-_OUTLIER_CHANNELS:][0]
        if not 0 < usual < peaks.max() / _OUTLIER_RATIO:
            continue
        # In coarse steps, so that the last digits of another processor give the same file.
        steps = np.round(4 * _SHARE_MOVED * np.log2(np.maximum(peaks / usual, 1)))
        scale = (2 ** (steps.astype(np.float64) / 4)).astype(np.float32)
        graph.initializer.append(numpy_helper.from_array(1 / scale, f"{name}.taming"))
        for node in products[name]:
            weight = weights[node.input[1]]
            weight.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(weight) * scale[:, None], weight.name)
            )
            node.input[0] = f"{name}.tamed"
        taming = helper.make_node("Mul", [name, f"{name}.taming"], [f"{name}.tamed"])
        graph.node.insert(list(graph.node).index(products[name][0]), taming)


def _channel_peaks(
    model: onnx.ModelProto, names: list[str], samples: Samples, tables: Tables
) -> Iterable[tuple[str, Vector]]:
    """The largest magnitude in each channel of each named value, over the samples."""
    if not names:
        return []
    outputs = len(model.graph.output)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = open_session(model.SerializeToString())
    del model.graph.output[outputs:]
    runs = []
    for ids in samples:
        values = session.run(names, inputs_for(session, ids, tables))
        runs.append([np.abs(value).reshape(-1, value.shape[-1]).max(axis=0) for value in values])
    return zip(names, (np.max(peaks, axis=0) for peaks in zip(*runs, strict=True)), strict=True)

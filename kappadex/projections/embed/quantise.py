"""Makes a graph's weights int8, channel by channel."""

from pathlib import Path

import onnx
from tokenizers import Tokenizer


def quantise(
    model: onnx.ModelProto, tokenizer: Tokenizer, scratch: Path, *, plain_bert: bool
) -> onnx.ModelProto:
    from onnxruntime.quantization import quantize_dynamic  # type: ignore[import-untyped]

    file = scratch / "int8.onnx"
    quantize_dynamic(
        model,
        file,
        per_channel=True,
        op_types_to_quantize=["MatMul"],
        extra_options={"MatMulConstBOnly": True},
    )
    model = onnx.load(file)
    file.unlink()
    return model

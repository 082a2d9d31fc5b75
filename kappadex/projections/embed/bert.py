"""An ONNX graph of a BERT encoder, from its safetensors weights. It takes one unpadded text."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

from kappadex.projections.embed.defaults import USE_TORCH
from kappadex.projections.embed.tables import Tables
from kappadex.schema.errors import BadInput


def is_plain_bert(config: dict[str, Any]) -> bool:
    return (
        (config.get("model_type"), config.get("hidden_act")) == ("bert", "gelu")
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
    )


def bert_graph(model: str, config: dict[str, Any], weights_file: Path) -> tuple[onnx.ModelProto, Tables]:
    if not is_plain_bert(config):
        raise BadInput(
            f"The model {model} has no ONNX file, and only plain BERT can be converted.", hint=USE_TORCH
        )
    with safe_open(weights_file, "np") as weights:
        builder = _Builder(config, weights)
        table = builder.weight("embeddings.word_embeddings.weight")
        return builder.build(table.shape), {"words": table}


class _Builder:
    def __init__(self, config: dict[str, Any], weights: Any) -> None:
        self.config = config
        self.weights = weights
        self.names = {name.removeprefix("bert."): name for name in weights.keys()}  # noqa: SIM118
        self.model = helper.make_model(
            helper.make_graph([], "bert", [], []), opset_imports=[helper.make_opsetid("", 20)], ir_version=9
        )
        self.graph = self.model.graph

    def build(self, table_shape: tuple[int, ...]) -> onnx.ModelProto:
        hidden = self.embeddings()
        for layer in range(self.config["num_hidden_layers"]):
            at = f"encoder.layer.{layer}"
            hidden = self.residual(
                self.attention(hidden, f"{at}.attention.self"), hidden, f"{at}.attention.output"
            )
            inner = self.node("Gelu", self.dense(hidden, f"{at}.intermediate.dense"))
            hidden = self.residual(inner, hidden, f"{at}.output")
        self.graph.input.append(helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"]))
        self.graph.input.append(helper.make_tensor_value_info("words", TensorProto.FLOAT, table_shape))
        shape: list[int | str] = [1, "tokens", self.config["hidden_size"]]
        self.graph.output.append(helper.make_tensor_value_info(hidden, TensorProto.FLOAT, shape))
        return self.model

    def embeddings(self) -> str:
        words = self.node("Gather", "words", "input_ids")
        table = (
            self.weight("embeddings.position_embeddings.weight")
            + self.weight("embeddings.token_type_embeddings.weight")[0]
        )
        length = self.node("Shape", "input_ids", start=1)
        positions = self.node("Slice", self.constant(table), self.constant(np.array([0], np.int64)), length)
        return self.normalise(self.node("Add", words, positions), "embeddings.LayerNorm")

    def attention(self, hidden: str, at: str) -> str:
        heads, width = self.config["num_attention_heads"], self.config["hidden_size"]

        def by_head(name: str, order: list[int], scale: float = 1) -> str:
            shape = self.constant(np.array([0, 0, heads, width // heads], np.int64))
            return self.node(
                "Transpose",
                self.node("Reshape", self.dense(hidden, f"{at}.{name}", scale), shape),
                perm=order,
            )

        query = by_head("query", [0, 2, 1, 3], (width // heads) ** -0.5)
        shares = self.node("Softmax", self.node("MatMul", query, by_head("key", [0, 2, 3, 1])), axis=-1)
        mixed = self.node(
            "Transpose", self.node("MatMul", shares, by_head("value", [0, 2, 1, 3])), perm=[0, 2, 1, 3]
        )
        return self.node("Reshape", mixed, self.constant(np.array([0, 0, width], np.int64)))

    def residual(self, value: str, skipped: str, at: str) -> str:
        return self.normalise(self.node("Add", self.dense(value, f"{at}.dense"), skipped), f"{at}.LayerNorm")

    def dense(self, value: str, at: str, scale: float = 1) -> str:
        product = self.node("MatMul", value, self.constant(self.weight(f"{at}.weight").T * scale))
        return self.node("Add", product, self.constant(self.weight(f"{at}.bias") * scale))

    def normalise(self, value: str, at: str) -> str:
        scale, bias = (self.constant(self.weight(f"{at}.{part}")) for part in ("weight", "bias"))
        return self.node(
            "LayerNormalization", value, scale, bias, epsilon=self.config.get("layer_norm_eps", 1e-12)
        )

    def weight(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self.weights.get_tensor(self.names[name]), dtype=np.float32)

    def constant(self, array: NDArray[Any]) -> str:
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [name], name=name, **attributes))
        return name

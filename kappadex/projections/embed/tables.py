"""The table of token vectors, which can be most of a model.

Every step on a graph copies it, so while a model is prepared its table is held aside, as an input.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Tables = dict[str, NDArray[np.floating]]
"""By the name of their input. Only one Gather reads each."""


def lift_tables(graph: onnx.GraphProto) -> Tables:
    tables: Tables = {}
    for tensor in list(graph.initializer):
        readers = [(node.op_type, *node.input) for node in graph.node if tensor.name in node.input]
        if readers == [("Gather", tensor.name, "input_ids")] and tensor.data_type == TensorProto.FLOAT:
            tables[tensor.name] = numpy_helper.to_array(tensor)
            graph.initializer.remove(tensor)
            if all(value.name != tensor.name for value in graph.input):
                graph.input.append(helper.make_tensor_value_info(tensor.name, TensorProto.FLOAT, tensor.dims))
    return tables


def halve_tables(graph: onnx.GraphProto, tables: Tables) -> None:
    for value in graph.input:
        if value.name in tables:
            tables[value.name] = tables[value.name].astype(np.float16)
            value.type.tensor_type.elem_type = TensorProto.FLOAT16
            place, gather = next(pair for pair in enumerate(graph.node) if value.name in pair[1].input)
            rows = gather.output[0]
            gather.output[0] = f"{rows}.half"
            graph.node.insert(
                place + 1, helper.make_node("Cast", gather.output, [rows], to=TensorProto.FLOAT)
            )
    del graph.value_info[:]


def store_tables(graph: onnx.GraphProto, tables: Tables, folder: Path) -> None:
    """As files, which the runtime maps: the rows that no text uses take no memory."""
    for number, value in enumerate([value for value in graph.input if value.name in tables]):
        table, file_name = tables[value.name], f"table{number}.bin"
        table.tofile(folder / file_name)
        tensor = graph.initializer.add(
            name=value.name,
            dims=table.shape,
            data_type=value.type.tensor_type.elem_type,
            data_location=TensorProto.EXTERNAL,
        )
        tensor.external_data.add(key="location", value=file_name)
        graph.input.remove(value)

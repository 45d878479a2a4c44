"""ONNX translations of the operators that PyTorch's tracing exporter lacks, or translates badly.

Each function takes the graph under construction and the operator's arguments, and adds nodes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torchvision  # noqa: F401 - it brings the translation of its NMS
from torch.onnx.symbolic_helper import parse_args

OPSET = 18  # the first with antialiased resizing
RUNTIME_OPERATORS = "com.microsoft"  # the domain of those that every ONNX Runtime adds to ONNX's
END = torch.iinfo(torch.int64).max  # of a slice


@contextmanager
def translations() -> Iterator[None]:
    exporter: Any = torch.onnx
    by_name: dict[str, Callable[..., Any]] = {
        "aten::_upsample_bicubic2d_aa": partial(_resize, mode="cubic"),
        "aten::_upsample_bilinear2d_aa": partial(_resize, mode="linear"),
        "aten::diff": _diff,
        "aten::scaled_dot_product_attention": _attend,
        "aten::sort": _sort,
        "aten::upsample_bicubic2d": _resize_by_products,
    }
    for name, translate in by_name.items():
        exporter.register_custom_op_symbolic(name, translate, OPSET)
    try:
        yield
    finally:
        for name in by_name:
            exporter.unregister_custom_op_symbolic(name, OPSET)


def _integers(graph: Any, *values: int) -> Any:
    return graph.op("Constant", value_t=torch.tensor(values))


def _absent(graph: Any) -> Any:
    """An optional input that is left out."""
    return graph.op("prim::Constant").setType(torch._C.OptionalType.ofTensor())


def _resize(graph: Any, planes: Any, size_hw: Any, *_: Any, mode: str) -> Any:
    """Pillow's resizing, which PyTorch's `antialias` follows too."""
    leading, absent = graph.op("Shape", planes, end_i=2), _absent(graph)
    return graph.op(
        "Resize",
        planes,
        absent,
        absent,
        graph.op("Concat", leading, size_hw, axis_i=0),
        mode_s=mode,
        antialias_i=1,
        cubic_coeff_a_f=-0.5,
        exclude_outside_i=1,
    )


@parse_args("v", "v", "b", "none")
def _resize_by_products(graph: Any, planes: Any, size_hw: Any, corners: bool, _: None) -> Any:
    """Bicubic resizing as two matrix products. On many channels, Resize takes 30 times as long."""

    def weights(axis: int) -> Any:  # (new length, old length): a resized identity matrix
        old = graph.op("Shape", planes, start_i=2 + axis, end_i=3 + axis)
        new = graph.op("Gather", size_hw, _integers(graph, axis))
        square = graph.op("ConstantOfShape", graph.op("Concat", old, old, axis_i=0))
        return graph.op(
            "Resize",
            graph.op("EyeLike", square),
            _absent(graph),
            _absent(graph),
            graph.op("Concat", new, old, axis_i=0),
            mode_s="cubic",
            coordinate_transformation_mode_s="align_corners" if corners else "half_pixel",
        )

    across = graph.op("MatMul", planes, graph.op("Transpose", weights(1), perm_i=[1, 0]))
    return graph.op("MatMul", weights(0), across)


@parse_args("v", "v", "v", "v", "f", "b", "f", "b")
def _attend(
    graph: Any,
    query: Any,
    key: Any,
    value: Any,
    mask: Any,
    _dropout: float,
    _causal: bool,
    scale: float,
    _grouped: bool,
) -> Any:
    """Attention on (1, heads, tokens, channels), with a given scale, and not causal."""
    first = _integers(graph, 0)
    if mask.node().mustBeNone():  # the fused operator never holds all the weights at once
        inputs = (graph.op("Squeeze", each, first) for each in (query, key, value))
        operator = f"{RUNTIME_OPERATORS}::MultiHeadAttention"
        mixed = graph.op(operator, *inputs, num_heads_i=1, scale_f=scale)
        return graph.op("Unsqueeze", mixed.setType(query.type().with_sizes([None] * 3)), first)
    factor, never = (graph.op("Constant", value_t=torch.tensor(each)) for each in (scale, -1e30))
    keys = graph.op("Transpose", key, perm_i=[0, 1, 3, 2])
    logits = graph.op("MatMul", graph.op("Mul", query, factor), keys)
    return graph.op("MatMul", graph.op("Softmax", graph.op("Where", mask, logits, never)), value)


@parse_args("v", "i", "i", "none", "none")
def _diff(graph: Any, values: Any, order: int, axis: int, _prepend: None, _append: None) -> Any:
    def part(start: int, end: int) -> Any:
        return graph.op("Slice", values, *(_integers(graph, each) for each in (start, end, axis)))

    for _step in range(order):
        values = graph.op("Sub", part(1, END), part(0, -1))
    return values


def _sort(graph: Any, values: Any, *options: Any) -> Any:
    """TopK keeps equal values in their order, so it serves for a stable sort too."""
    axis, descending = (int(each.node().t("value")) for each in options[-2:])
    count = graph.op("Gather", graph.op("Shape", values), _integers(graph, axis))
    return graph.op("TopK", values, count, axis_i=axis, largest_i=descending, outputs=2)

"""A residual network of ReLUs, from an ONNX file whose batch normalisation is folded."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import onnx
from jax import lax

from spu_program import Program, Tensor, initializers_of, relu


def convolve(values: Tensor, kernel: Tensor, bias: Tensor, **attributes: Any) -> Tensor:
    top, left, bottom, right = attributes["pads"]
    pads = [(top, bottom), (left, right)]
    return (
        lax.conv_general_dilated(values, kernel, attributes["strides"], pads) + bias[:, None, None]
    )


def cut(values: Tensor, starts: Tensor, ends: Tensor, axes: Tensor, steps: Tensor) -> Tensor:
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        values = lax.slice_in_dim(values, start, min(end, values.shape[axis]), step, axis)
    return values


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": jnp.add,
    "Conv": convolve,
    "Div": lambda values, divisor: values * (1 / divisor),
    "Flatten": lambda values, **_: values.reshape(1, -1),
    "Gemm": lambda values, weights, bias, **_: values @ weights.T + bias,
    "GlobalAveragePool": lambda values: values.mean(3).mean(2),
    "Pad": lambda values, pads, **_: jnp.pad(values, pads.reshape(2, -1).T),
    "ReduceMean": lambda values, axes, **_: values.mean(tuple(axes)),
    "Relu": relu,
    "Reshape": lambda values, shape, **_: values.reshape(tuple(shape)),
    "Slice": cut,
    "Sub": jnp.subtract,
}


def convolutional_program(graph: onnx.GraphProto, first: str) -> Program:
    """Of all that follows the tensor `first`. The input's mean and deviation stay public."""
    constants = initializers_of(graph)
    reached, nodes = {first}, []
    for node in graph.node:
        if reached.intersection(node.input):
            reached.update(node.output)
            nodes.append(node)
    trained = [
        name for node in nodes if node.op_type in ("Conv", "Gemm") for name in node.input[1:]
    ]

    def function(given: Tensor, weights: dict[str, Tensor]) -> Tensor:
        values = {**constants, **weights, first: given[None]}
        for node in nodes:
            operands = [values[name] for name in node.input]
            attributes = {
                each.name: onnx.helper.get_attribute_value(each) for each in node.attribute
            }
            values[node.output[0]] = OPERATORS[node.op_type](*operands, **attributes)
        return values[graph.output[0].name]

    return Program(function, {name: constants[name] for name in trained})

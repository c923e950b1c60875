"""What SPU is given: a JAX function of the client's input and the server's weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Tensor = Any
"""A value that JAX is tracing."""


@dataclass(frozen=True)
class Program:
    function: Callable[[Tensor, dict[str, Tensor]], Tensor]
    weights: dict[str, Floats]


def initializers_of(graph: onnx.GraphProto) -> dict[str, Floats]:
    return {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}


def relu(values: Tensor) -> Tensor:
    """One comparison, and one product with a bit."""
    return values * (values > 0)

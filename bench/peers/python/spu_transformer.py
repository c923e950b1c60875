"""MiniLM after its embeddings, with mean pooling, normalisation and a linear head.

The approximations follow BumbleBee's, whose GELU and exponential are not in SPU's wheel. Values are
scaled so that every product fits a 32-bit word with 11 fraction bits.
"""

import math

import jax.numpy as jnp
import numpy as np
import onnx
from jax import lax

from spu_program import Floats, Program, Tensor, initializers_of, relu

HEAD_WIDTH = 32
# As in common/encoder/mask.ts: each token's share of the mean, and its root.
MASK_CHANNELS = 2
# Further from zero, GELU is taken to be ReLU.
GELU_REACH = 3
# Below this, the exponential is taken to be zero.
LEAST_EXPONENT = -14
PADDING_SCORE = -200
# A few of MiniLM's values pass 200, and their squares must fit too.
SHRINK = 16
NEWTON_STEPS = 2


def fit_gelu() -> list[float]:
    """GELU less ReLU, as the terms of degree 1 to 4 in `GELU_REACH - |x|`."""
    size = np.linspace(0, GELU_REACH, 200)
    wanted = [-each * math.erfc(each / math.sqrt(2)) / 2 for each in size]
    terms = np.polynomial.polynomial.polyfit(GELU_REACH - size, wanted, [1, 2, 3, 4])
    return [float(term) for term in terms[1:]]


def gelu(values: Tensor) -> Tensor:
    """A quartic as BumbleBee's is, in two comparisons and two products where that takes three."""
    first, second, third, fourth = fit_gelu()
    positive = relu(values)
    near = relu(GELU_REACH - (positive + positive - values))
    square = near * near
    return positive + square * (fourth * square + third * near + second) + first * near


def first_guess(values: Tensor, power: float, least: int, most: int) -> Tensor:
    """A staircase for `values ** power`, from 2 ** least to 2 ** most, in one step."""
    edges = 2 ** np.arange(least, most, 0.5)
    levels = (edges * 2**0.25) ** power
    return levels[0] + ((values > edges[1:]) * np.diff(levels)).sum(-1, keepdims=True)


# SPU's own two fail on 32-bit words, and take more rounds, since they know no range.
def reciprocal(values: Tensor) -> Tensor:
    guess = first_guess(values, -1, 0, 5)
    for _ in range(NEWTON_STEPS):
        guess *= 2 - values * guess
    return guess


def inverse_root(values: Tensor) -> Tensor:
    guess = first_guess(values, -0.5, -5, 8)
    for _ in range(NEWTON_STEPS):
        guess *= 1.5 - values * guess * guess * 0.5
    return guess


def softmax(scores: Tensor) -> Tensor:
    below = scores - scores.max(-1, keepdims=True)
    powers = jnp.exp(below) * (below > LEAST_EXPONENT)
    return powers * reciprocal(powers.sum(-1, keepdims=True))


def unit_rows(values: Tensor, fraction_bits: int) -> Tensor:
    """The squares are summed as integers and truncated once, which is faster and far more exact."""
    words = lax.bitcast_convert_type(values * (1 / SHRINK), jnp.int32)
    total = (words * words).sum(-1, keepdims=True) >> fraction_bits
    return values * inverse_root(lax.bitcast_convert_type(total, jnp.float32))


def centred(values: Tensor) -> Tensor:
    # In two steps, since 1/384 has few bits in fixed point.
    means = values.reshape(len(values), -1, HEAD_WIDTH).mean(-1)
    return values - means.mean(-1, keepdims=True)


def weights_of(graph: onnx.GraphProto) -> dict[str, Floats]:
    """In the order of Hugging Face's BERT. Constant factors are folded, and Q, K and V joined."""
    constants = initializers_of(graph)
    biases = {
        operand: constants[name]
        for node in graph.node
        if node.op_type == "Add"
        for name, operand in (node.input, node.input[::-1])
        if name in constants
    }
    maps = [
        np.vstack([constants[node.input[1]], biases[node.output[0]]])
        for node in graph.node
        if node.op_type == "MatMul" and node.input[1] in constants
    ]
    _, *norms = (node for node in graph.node if node.op_type == "LayerNormalization")
    weights = {}
    for index, norm in enumerate(norms):
        gain, bias = (constants[name] for name in norm.input[1:])
        weights[f"norm {index}"] = np.vstack([gain * math.sqrt(len(gain)) / SHRINK, bias])
    for layer in range(len(norms) // 2):
        query, key, value, *others = maps[6 * layer : 6 * layer + 6]
        weights[f"attention {layer}"] = np.hstack([query / math.sqrt(HEAD_WIDTH), key, value])
        for name, each in zip(("mix", "up", "down"), others, strict=True):
            weights[f"{name} {layer}"] = each
    head, bias = (constants[name] for name in graph.node[-1].input[1:])
    weights["head"] = np.vstack([head.T / SHRINK, bias])
    return weights


def transformer_program(graph: onnx.GraphProto, fraction_bits: int) -> Program:
    def function(given: Tensor, weights: dict[str, Tensor]) -> Tensor:
        def linear(name: str, values: Tensor) -> Tensor:
            return values @ weights[name][:-1] + weights[name][-1]

        def normalised(index: int, values: Tensor) -> Tensor:
            gain, bias = weights[f"norm {index}"]
            return unit_rows(centred(values), fraction_bits) * gain + bias

        values, shares = given[:, :-MASK_CHANNELS], given[:, -MASK_CHANNELS]
        tokens, width = values.shape
        padding = (shares <= 0) * float(PADDING_SCORE)
        for layer in range(sum(name.startswith("attention") for name in weights)):
            heads = linear(f"attention {layer}", values).reshape(tokens, 3, -1, HEAD_WIDTH)
            query, key, value = heads.transpose(1, 2, 0, 3)
            mixed = softmax(query @ key.transpose(0, 2, 1) + padding) @ value
            mixed = mixed.transpose(1, 0, 2).reshape(tokens, width)
            values = normalised(2 * layer, values + linear(f"mix {layer}", mixed))
            hidden = gelu(linear(f"up {layer}", values))
            values = normalised(2 * layer + 1, values + linear(f"down {layer}", hidden))
        return linear("head", unit_rows(shares[None] @ values, fraction_bits))

    return Program(function, weights_of(graph))

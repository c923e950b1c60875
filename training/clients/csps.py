"""A CSPS client with none of Veil's code: the steps of docs/wire.md, on generated stubs.

    mkdir stubs
    python -m grpc_tools.protoc -I proto --python_out=stubs --grpc_python_out=stubs \\
        proto/veil/v1/*.proto
    PYTHONPATH=stubs python training/clients/csps.py 127.0.0.1:50051 HEAD.onnx IMAGE...

It sends $VEIL_TOKEN if that is set, and uses TLS unless the server is on this machine. Unlike the
SDK it has no retries, wipes no secret, and takes only 8-bit images of the model's own size.
"""

import argparse
import json
import os
import random
import re
import sys

import grpc
import numpy as np
import onnxruntime
from numpy.fft import fft2, ifft2
from numpy.typing import NDArray
from PIL import Image
from veil.v1 import common_pb2, csps_pb2, csps_pb2_grpc

Tensor = NDArray[np.float64]
Key = NDArray[np.complex128]
FLOAT16 = "<f2"
LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\]):\d+")


def read_image(path: str, shape: list[int], low: list[float], high: list[float]) -> Tensor:
    image = Image.open(path).convert("L" if shape[0] == 1 else "RGB")
    shares = np.atleast_3d(np.asarray(image, np.float64)).transpose(2, 0, 1) / 255
    if list(shares.shape) != shape:
        sys.exit(f"{path} has shape {list(shares.shape)}, and the model takes {shape}.")
    return (low + shares.ravel() * np.subtract(high, low)).reshape(shape)


def bind(x: Tensor, binding: str) -> tuple[Tensor, Key]:
    """The tensor to send under a fresh secret, and the key to its reply."""
    system = random.SystemRandom()
    noise = fft2(np.reshape([system.gauss(0, 1) for _ in range(x.size)], x.shape))
    secret = noise / abs(noise)
    if binding == "unit":
        return ifft2(fft2(x) * secret).real, secret.conj()
    gain = np.sqrt(x[0].size)
    return ifft2(secret).real * gain, fft2(x) * secret.conj() / gain


def unbind(y: Tensor, key: Key) -> Tensor:
    return ifft2(fft2(y) * key.repeat(len(y) // len(key), axis=0)).real


def open_channel(server: str) -> grpc.Channel:
    if LOOPBACK.fullmatch(server):
        return grpc.insecure_channel(server)
    return grpc.secure_channel(server, grpc.ssl_channel_credentials())


def classify(server: str, head_path: str, images: list[str], accept_leak: bool) -> None:
    head = onnxruntime.InferenceSession(head_path)
    terms = json.loads(head.get_modelmeta().custom_metadata_map["veil"])
    if terms["formatVersion"] != 1:
        sys.exit(f"{head_path} has format {terms['formatVersion']}, and this client reads 1.")
    if terms["binding"] != "phase" and not accept_leak:
        sys.exit(
            f"{head_path} has the unit binding, from which the server can read most inputs. "
            "Use a phase model, or give --accept-leak."
        )
    model = common_pb2.ModelRef(name=terms["model"], version=terms["version"])
    shape, low, high = (terms["input"][field] for field in ("shape", "min", "max"))

    requests, keys = [], {}
    for index, path in enumerate(images):
        tensor, keys[index] = bind(read_image(path, shape, low, high), terms["binding"])
        frame = csps_pb2.Frame(id=index, tensor=tensor.astype(FLOAT16).tobytes())
        requests.append(csps_pb2.InferRequest(model=model, frames=[frame]))

    token = os.environ.get("VEIL_TOKEN")
    metadata = [("authorization", f"Bearer {token}")] if token else []
    with open_channel(server) as channel:
        responses = csps_pb2_grpc.CspsInferenceStub(channel).Infer(
            iter(requests), metadata=metadata
        )
        for reply in (reply for response in responses for reply in response.replies):
            if reply.HasField("failure"):
                sys.exit(f"{images[reply.id]}: {reply.failure.message}")
            y = (
                np.frombuffer(reply.tensor, FLOAT16)
                .astype(np.float64)
                .reshape(terms["outputShape"])
            )
            features = unbind(y, keys.pop(reply.id)).astype(np.float32)
            [logits] = head.run(None, {head.get_inputs()[0].name: features[np.newaxis]})
            print(images[reply.id], terms["labels"][logits.argmax()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Classify images with a CSPS model.")
    parser.add_argument("server", help="HOST:PORT")
    parser.add_argument("head", help="the model's head, an ONNX file")
    parser.add_argument("images", nargs="+")
    parser.add_argument("--accept-leak", action="store_true", help="allow the unit binding")
    arguments = parser.parse_args()
    try:
        classify(arguments.server, arguments.head, arguments.images, arguments.accept_leak)
    except grpc.RpcError as error:
        sys.exit(f"{error.code().name}: {error.details()}")

"""Calls `veil proxy` with Triton's and KServe's clients, at their defaults, on both protocols.

Usage: inference.py HTTP_ADDRESS GRPC_ADDRESS. The server has the example models.
"""

import asyncio
import sys
from types import ModuleType

import kserve
import numpy
import tritonclient.grpc
import tritonclient.http
from PIL import Image
from tritonclient.utils import InferenceServerException

PHOENIX, CSPS = "mnist-phoenix", "mnist-csps-phase"
# Two digits, and a row that is out of range.
DIGITS = [numpy.asarray(Image.open(f"examples/digits/{n}.png").convert("L")) / 255 for n in (3, 7)]
ROWS = numpy.array([*DIGITS, DIGITS[0] + 9], dtype=numpy.float32).reshape(3, 1, 28, 28)


def with_triton(triton: ModuleType, address: str) -> None:
    as_json = {"as_json": True} if triton is tritonclient.grpc else {}
    with triton.InferenceServerClient(address) as client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert client.is_model_ready(PHOENIX)
        assert not client.is_model_ready("nothing")
        assert client.get_server_metadata(**as_json)["name"] == "veil-proxy"
        (version,) = client.get_model_metadata(PHOENIX, **as_json)["versions"]
        config = client.get_model_config(PHOENIX, **as_json)
        assert config.get("config", config)["input"][0]["data_type"] == "TYPE_FP32"

        rows = triton.InferInput("input", list(ROWS.shape), "FP32")
        rows.set_data_from_numpy(ROWS)
        result = client.infer(PHOENIX, [rows], model_version=version)
        assert result.as_numpy("status").tolist() == [b"certified", b"certified", b"error"]
        assert result.as_numpy("class").tolist() == [3, 7, -1]
        assert numpy.isnan(result.as_numpy("radius")).tolist() == [False, False, True]

        result = client.infer(CSPS, [rows], outputs=[triton.InferRequestedOutput("probabilities")])
        assert result.as_numpy("probabilities")[:2].argmax(axis=1).tolist() == [3, 7]
        try:
            client.infer("nothing", [rows])
        except InferenceServerException as error:
            status = error.status()
        assert status in ("404", "StatusCode.NOT_FOUND")


async def with_kserve(http: str, grpc: str) -> None:
    rest = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
    url = f"http://{http}"
    assert await rest.is_server_live(url)
    assert await rest.is_server_ready(url)
    assert await rest.is_model_ready(url, CSPS)
    async with kserve.InferenceGRPCClient(grpc) as channel:
        assert await channel.is_model_ready(CSPS)
        for is_binary in (True, False):
            for response in (
                await rest.infer(url, kserve_request(is_binary), model_name=CSPS),
                await channel.infer(kserve_request(is_binary)),
            ):
                outputs = {output.name: output.as_numpy() for output in response.outputs}
                assert outputs["class"].tolist() == [3, 7, -1]
                assert outputs["probabilities"].shape == (3, 10)
    await rest.close()


def kserve_request(is_binary: bool) -> kserve.InferRequest:
    rows = kserve.InferInput("input", list(ROWS.shape), "FP32")
    rows.set_data_from_numpy(ROWS, binary_data=is_binary)
    return kserve.InferRequest(CSPS, [rows])


http_address, grpc_address = sys.argv[1:]
with_triton(tritonclient.http, http_address)
with_triton(tritonclient.grpc, grpc_address)
asyncio.run(with_kserve(http_address, grpc_address))
print("Triton's and KServe's clients agree")

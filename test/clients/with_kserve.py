"""Calls `veil proxy` with KServe's client. Usage: with_kserve.py HTTP_ADDRESS GRPC_ADDRESS

It cannot share a process with Triton's, which defines protobuf messages of the same names.
"""

import asyncio
import sys

import kserve
from digits import CSPS, ROWS


async def check(http: str, grpc: str) -> None:
    rest = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
    url = f"http://{http}"
    assert await rest.is_server_live(url)
    assert await rest.is_server_ready(url)
    assert await rest.is_model_ready(url, CSPS)
    async with kserve.InferenceGRPCClient(grpc) as channel:
        assert await channel.is_model_ready(CSPS)
        for is_binary in (True, False):
            for response in (
                await rest.infer(url, request(is_binary), model_name=CSPS),
                await channel.infer(request(is_binary)),
            ):
                outputs = {output.name: output.as_numpy() for output in response.outputs}
                assert outputs["class"].tolist() == [3, 7, -1]
                assert outputs["probabilities"].shape == (3, 10)
    await rest.close()


def request(is_binary: bool) -> kserve.InferRequest:
    rows = kserve.InferInput("input", list(ROWS.shape), "FP32")
    rows.set_data_from_numpy(ROWS, binary_data=is_binary)
    return kserve.InferRequest(CSPS, [rows])


asyncio.run(check(*sys.argv[1:]))
print("Both protocols pass")

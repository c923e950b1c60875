"""Calls `veil proxy` with Triton's client, at its defaults.

Usage: with_triton.py HTTP_ADDRESS GRPC_ADDRESS
"""

import sys
from types import ModuleType

import numpy
import tritonclient.grpc
import tritonclient.http
from digits import CSPS, PHOENIX, ROWS
from tritonclient.utils import InferenceServerException


def check(triton: ModuleType, address: str) -> None:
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
        status = None
        try:
            client.infer("nothing", [rows])
        except InferenceServerException as error:
            status = error.status()
        assert status in ("404", "StatusCode.NOT_FOUND")


check(tritonclient.http, sys.argv[1])
check(tritonclient.grpc, sys.argv[2])
print("Both protocols pass")

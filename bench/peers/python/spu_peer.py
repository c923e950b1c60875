"""One of the two parties of SecretFlow's SPU. ../parties/spu.ts describes the requests."""

import json
import os
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
import spu
from spu import libspu
from spu.utils import frontend

from protocol import Request, serve
from spu_convolutional import convolutional_program
from spu_program import Floats, Program, Tensor, relu
from spu_transformer import transformer_program

CLIENT, SERVER = 0, 1
SECRET = libspu.Visibility.VIS_SECRET
PATIENCE_MS = 600_000


def configuration_of(protocol: str, setting: Request) -> Any:
    configuration = libspu.RuntimeConfig()
    # The wheel takes the kind of oblivious transfer only as JSON.
    fields = {
        "protocol": protocol,
        "field": f"FM{setting['wordBits']}",
        "fxp_fraction_bits": setting["fractionBits"],
        "max_concurrency": os.cpu_count(),
        "fxp_exp_mode": "EXP_TAYLOR",
        "fxp_exp_iters": 5,
        # Each party's own values stay with it, which halves the products with weights.
        "experimental_enable_colocated_optimization": True,
        "cheetah_2pc_config": {"enable_mul_lsb_error": True, "ot_kind": "YACL_Ferret"},
    }
    if not configuration.ParseFromJsonString(json.dumps(fields)):
        raise ValueError(f"SPU refuses {fields}")
    return configuration


def executable_of(program: Program, shape: tuple[int, ...]) -> Any:
    # JAX takes a dictionary's values in the order of its keys.
    names = ["input", *sorted(program.weights)]
    arguments = [np.zeros(shape, np.float32), program.weights]
    executable, _ = frontend.compile(
        frontend.Kind.JAX,
        program.function,
        arguments,
        {},
        names,
        [SECRET] * len(names),
        lambda _: ["scores"],
    )
    return executable


def rehearse(values: Tensor, weights: dict[str, Tensor]) -> Tensor:
    """SPU makes keys and its first 10 million transfers on first use, so this uses every kind."""
    hidden = relu(values @ weights["rehearsal"])
    return hidden * hidden


REHEARSAL = Program(rehearse, {"rehearsal": np.zeros((16, 256), np.float32)})
REHEARSAL_INPUT = np.zeros((64, 16), np.float32)


class Party:
    def load(self, request: Request) -> str:
        options = libspu.logging.LogOptions()
        options.log_level = libspu.logging.LogLevel.ERROR
        options.system_log_path = request["log"]
        libspu.logging.setup_logging(options)
        self.setting, self.shape = request["setting"], tuple(request["shape"])
        graph = onnx.load(request["network"]).graph
        if request["isText"]:
            self.program = transformer_program(graph, self.setting["fractionBits"])
        else:
            self.program = convolutional_program(graph, request.get("first", graph.input[0].name))
        self.executable = executable_of(self.program, self.shape)
        self.rehearsal = executable_of(REHEARSAL, REHEARSAL_INPUT.shape)
        return f"SPU {version('spu')}, {self.setting['wordBits']}-bit words"

    def connect(self, request: Request) -> None:
        self.rank = request["rank"]
        self._open("CHEETAH", libspu.link.create_brpc(link_of(request["addresses"]), self.rank))
        self._hold(REHEARSAL.weights, SERVER)
        self._hold({"input": REHEARSAL_INPUT}, CLIENT)
        self.runtime.run(self.rehearsal)

    def predict(self, request: Request) -> list[float] | None:
        """The server is given no input, and sends its share of the scores to the client."""
        given = request["input"] if self.rank == CLIENT else np.zeros(self.shape)
        share = self._run(np.array(given, np.float32))
        if self.rank == SERVER:
            self.link.send(CLIENT, share.share_chunks[0])
            return None
        other = self.runtime.get_var("scores")
        other.share_chunks = [self.link.recv(SERVER)]
        return [float(each) for each in self.io.reconstruct([share, other]).ravel()]

    def disconnect(self, _: Request) -> None:
        self.link.stop_link()

    def simulate(self, request: Request) -> list[list[float]]:
        """In SPU's reference protocol, which has the same fixed point and no encryption."""
        self.rank = CLIENT
        self._open("REF2K", libspu.link.create_mem(link_of(["alone"]), self.rank))
        tests = np.fromfile(request["tests"], np.float32).reshape(-1, *self.shape)
        return [self.io.reconstruct([self._run(test)]).ravel().tolist() for test in tests]

    def _open(self, protocol: str, link: Any) -> None:
        configuration = configuration_of(protocol, self.setting)
        self.link = link
        self.io = spu.Io(link.world_size, configuration)
        self.runtime = spu.Runtime(link, configuration)
        self._hold(self.program.weights, SERVER)

    def _hold(self, values: dict[str, Floats], owner: int) -> None:
        """The other party is left with only their shapes."""
        owner = owner if self.link.world_size > 1 else -1
        # SPU would round towards zero.
        scale = np.float32(2 ** self.setting["fractionBits"])
        for name, value in values.items():
            shares = self.io.make_shares(np.round(value * scale) / scale, SECRET, owner)
            self.runtime.set_var(name, shares[self.rank])

    def _run(self, given: Floats) -> Any:
        self._hold({"input": given.reshape(self.shape)}, CLIENT)
        self.runtime.run(self.executable)
        return self.runtime.get_var("scores")


def link_of(addresses: list[str]) -> Any:
    link = libspu.link.Desc()
    link.recv_timeout_ms = link.http_timeout_ms = PATIENCE_MS
    link.connect_retry_interval_ms, link.connect_retry_times = 50, 600
    # It would wait for an acknowledgement after every ten messages.
    link.throttle_window_size = 0
    for rank, address in enumerate(addresses):
        link.add_party(str(rank), address)
    return link


if __name__ == "__main__":
    serve(Party())

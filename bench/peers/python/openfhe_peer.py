"""OpenFHE as a peer: answers the requests that ../libraries/peers.ts describes.

The workload is in integers. OpenFHE takes a scale of 2³⁰ for granted and counts its powers, so
numbers are divided by that scale, and the count is set back to one after each operation.
"""

import ctypes
import math
import re
import time
from importlib.metadata import version
from typing import Any

import numpy as np
import openfhe

from protocol import Request, serve

SCALE_BITS = 30
SCALE = 2.0**SCALE_BITS
# Under 60, so that a digit with two more primes is still within two special ones.
WIDE_BITS = 58
SPECIAL_BITS = 60
WORD_BYTES = 8


class OpenFhe:
    def open(self, request: Request) -> list[int] | None:
        self.degree, self.primes = request["ringDegree"], len(request["primes"])
        self.digits = math.ceil(self.primes / request["primesPerDigit"])
        parameters = openfhe.CCParamsCKKSRNS()
        parameters.SetRingDim(self.degree)
        parameters.SetMultiplicativeDepth(self.primes - 1)
        parameters.SetScalingModSize(SCALE_BITS)
        parameters.SetFirstModSize(WIDE_BITS if request["wideBottom"] else SCALE_BITS)
        parameters.SetNumLargeDigits(self.digits)
        parameters.SetScalingTechnique(openfhe.FIXEDMANUAL)
        # For real data it would add noise when it decrypts.
        parameters.SetCKKSDataType(openfhe.COMPLEX)
        # Its own check goes by an estimate, which refuses some chains that fit. This one is exact.
        parameters.SetSecurityLevel(openfhe.HEStd_NotSet)
        self.context = openfhe.GenCryptoContext(parameters)
        for feature in (openfhe.PKE, openfhe.KEYSWITCH, openfhe.LEVELEDSHE):
            self.context.Enable(feature)
        self.secret = self.context.KeyGen().secretKey
        self.context.EvalMultKeyGen(self.secret)

        chain = self._chain()
        bits = math.prod(chain).bit_length() + SPECIAL_BITS * self._special_primes()
        return chain if bits <= request["maxModulusBits"] else None

    def load(self, request: Request) -> str:
        workload = request["workload"]
        self.tasks = workload["tasks"]
        operations = [each for task in self.tasks.values() for each in task["operations"]]
        steps = {each["step"] for each in operations if each["op"] == "rotate"}
        self.context.EvalRotateKeyGen(self.secret, list(steps))
        self.plaintexts = [self._encode(**slots) for slots in workload["plaintexts"]]
        self.input = self.context.Encrypt(self.secret, self._encode(**workload["input"]))
        self.answers: dict[int, Any] = {}
        return (
            f"OpenFHE {version('openfhe')}, {self.primes} primes in {self.digits} digits "
            f"and {self._special_primes()} special"
        )

    def run(self, request: Request) -> float:
        # OpenFHE fixes its number of threads when it loads, but OpenMP can still run it serially.
        ctypes.CDLL("libgomp.so.1").omp_set_max_active_levels(int(request["threads"] > 1))
        task = self.tasks[request["task"]]
        operations = task["operations"]
        last_use = {operand: each for each in operations for operand in each["operands"]}
        values = {0: self._drop(self.input.Clone(), task["inputPrimes"])}

        start = time.perf_counter()
        for result, operation in enumerate(operations, 1):
            numbers = operation["operands"]
            operands = [values[number] for number in numbers]
            for number in set(numbers):
                if last_use[number] is operation:
                    del values[number]
            values[result] = self._apply(operation, operands, numbers[0] not in values)
            values[result].SetNoiseScaleDeg(1)
        self.last = values[len(operations)]
        return time.perf_counter() - start

    def decrypt(self, _: Request) -> list[float]:
        return self._decrypt(self.last)

    def _apply(self, operation: Request, operands: list[Any], may_overwrite_first: bool) -> Any:
        context, first = self.context, operands[0]
        plaintexts = [self.plaintexts[index] for index in operation.get("plaintexts", [])]
        match operation["op"]:
            case "multiply":
                return context.EvalMultNoRelin(first, operands[1])
            case "multiplyPlainSum":
                total = context.EvalMult(first, plaintexts[0])
                for operand, plaintext in zip(operands[1:], plaintexts[1:], strict=True):
                    context.EvalAddInPlace(total, context.EvalMult(operand, plaintext))
                return total
            case "decompose":
                return context.EvalFastRotationPrecompute(first)
            case "rotate" if len(operands) > 1:
                return context.EvalFastRotation(first, operation["step"], operands[1])
            case "rotate":
                return context.EvalRotate(first, operation["step"])
            case "refresh":
                if id(operation) not in self.answers:
                    plaintext = self._encode(self._decrypt(first), operation["primes"])
                    self.answers[id(operation)] = context.Encrypt(self.secret, plaintext)
                return self.answers[id(operation)].Clone()

        value = first if may_overwrite_first else first.Clone()
        match operation["op"]:
            case "drop":
                self._drop(value, operation["primes"])
            case "add":
                context.EvalAddInPlace(value, operands[1])
            case "addPlain":
                context.EvalAddInPlace(value, plaintexts[0])
            case "addInteger":
                context.EvalAddInPlace(value, operation["integer"] / SCALE)
            case "multiplyInteger":
                # It rounds a negative factor towards zero, which would turn -1 into 0.
                context.EvalMultInPlace(value, abs(operation["integer"]) / SCALE)
                if operation["integer"] < 0:
                    context.EvalNegateInPlace(value)
            case "relinearize":
                context.RelinearizeInPlace(value)
            case "rescale":
                context.RescaleInPlace(value)
            case other:
                raise ValueError(f"Unknown operation {other}.")
        return value

    def _drop(self, value: Any, primes: int) -> Any:
        self.context.LevelReduceInPlace(value, None, self.primes - value.GetLevel() - primes)
        return value

    def _encode(self, values: list[float], primes: int) -> Any:
        slots = np.resize(values, self.degree // 2) / SCALE
        return self.context.MakeCKKSPackedPlaintext(slots, 1, self.primes - primes)

    def _decrypt(self, ciphertext: Any) -> list[float]:
        plaintext = self.context.Decrypt(self.secret, ciphertext)
        return [slot * SCALE for slot in plaintext.GetRealPackedValue()]

    def _chain(self) -> list[int]:
        """Python is shown the primes only in the context's JSON."""
        described = openfhe.Serialize(self.context, openfhe.JSON)
        return [int(prime) for prime in re.findall(r'"cm": \{[^}]*"v": (\d+)', described)]

    def _special_primes(self) -> int:
        """Counted from the size of a key."""
        (key,) = self.context.GetEvalMultKeyVector(self.secret.GetKeyTag())
        row_bytes = 2 * self.digits * self.degree * WORD_BYTES
        return int(len(openfhe.Serialize(key, openfhe.BINARY)) // row_bytes - self.primes)


if __name__ == "__main__":
    serve(OpenFhe())

"""The stored forms of a CSPS model: the served folder, and the head that a client keeps."""

import hashlib
import json
import re
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import onnx

from veil_training.csps.hrr import Binding
from veil_training.csps.training import Pipeline
from veil_training.data import Shape
from veil_training.errors import InputError
from veil_training.files import check_format_version, store_weights_as_float16, to_onnx, write_bytes

FORMAT_VERSION = 1
NETWORK_FILE = "network.onnx"
DESCRIPTION_FILE = "model.json"
VERSION = re.compile(r"[0-9a-f]{16}")
MODEL_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")


@dataclass(frozen=True)
class Destination:
    """Where a model goes. Checked when made, so that a mistake shows before training."""

    name: str
    models: Path
    heads: Path
    replace: bool = False

    def __post_init__(self) -> None:
        if not MODEL_NAME.fullmatch(self.name):
            raise InputError(f"the name {self.name!r} must match {MODEL_NAME.pattern}")
        if self.heads.resolve().is_relative_to(self.models.resolve()):
            raise InputError(
                f"{self.heads}: lies inside the served folder {self.models}, "
                "and a head must never reach the server"
            )
        if self.folder.exists() and not (self.folder / DESCRIPTION_FILE).exists():
            raise InputError(f"{self.folder}: exists and is not a model, so it is left alone")

    @property
    def folder(self) -> Path:
        return self.models / self.name

    @property
    def head(self) -> Path:
        return self.heads / f"{self.name}.onnx"


@dataclass(frozen=True)
class ServedModel:
    """All that a host holds."""

    folder: Path
    name: str
    version: str
    binding: Binding
    shape: Shape
    labels: tuple[str, ...]
    network: bytes


def version_of(binding: Binding, network: bytes) -> str:
    return hashlib.sha256(f"veil-csps-1:{binding}:".encode() + network).hexdigest()[:16]


def write_model(
    pipeline: Pipeline, labels: Sequence[str], destination: Destination, float16_head: bool
) -> str:
    """Writes the served folder and the head. Returns the model's version.

    A head pins its version, so the earlier model and head stay, as NAME@VERSION.
    """
    graph = to_onnx(pipeline.main, pipeline.input_shape, "output")
    # The exporter loses track of the sides across circular padding.
    output_dimensions = graph.graph.output[0].type.tensor_type.shape.dim
    for dimension, size in zip(output_dimensions[1:], pipeline.output_shape, strict=True):
        dimension.dim_value = size
    network = graph.SerializeToString()
    version = version_of(pipeline.architecture.binding, network)
    shared = {
        "version": version,
        "binding": pipeline.architecture.binding,
        "labels": list(labels),
        "input": {"shape": pipeline.input_shape, "min": [0], "max": [1]},
        "outputShape": pipeline.output_shape,
    }

    head = to_onnx(pipeline.head, pipeline.output_shape, "logits")
    if float16_head:
        store_weights_as_float16(head)
    metadata = {"formatVersion": FORMAT_VERSION, "model": destination.name, **shared}
    onnx.helper.set_model_props(head, {"veil": json.dumps(metadata)})

    earlier = _identity_of(destination.folder)
    # Servers order versions by date, and the earlier one may come from a clock that is ahead.
    created = max(datetime.now(UTC), earlier.created + timedelta(seconds=1))
    description = {
        "formatVersion": FORMAT_VERSION,
        "scheme": "csps",
        "name": destination.name,
        "createdAt": created.strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
    destination.models.mkdir(parents=True, exist_ok=True)
    # Servers skip hidden folders, so none reads half of a model.
    with tempfile.TemporaryDirectory(prefix=".training-", dir=destination.models) as staging:
        fresh = Path(staging, "fresh")
        write_bytes(fresh / NETWORK_FILE, network)
        _write_description(fresh, description | shared)
        kept_head = destination.heads / f"{destination.name}@{earlier.version}.onnx"
        is_kept = earlier.version != version and not destination.replace
        if is_kept and destination.head.exists():
            write_bytes(kept_head, destination.head.read_bytes())
        write_bytes(destination.head, head.SerializeToString())

        kept = destination.models / f"{destination.name}@{earlier.version}"
        if destination.folder.exists():
            aside = kept if is_kept and not kept.exists() else Path(staging, "earlier")
            destination.folder.rename(aside)
        fresh.rename(destination.folder)
        duplicate = destination.models / f"{destination.name}@{version}"
        if duplicate.exists():
            duplicate.rename(Path(staging, "duplicate"))
    return version


@dataclass(frozen=True)
class _Identity:
    version: str
    created: datetime


def _identity_of(folder: Path) -> _Identity:
    """Of a model of either scheme. One that cannot be read is kept under the present time."""
    try:
        stored = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        if VERSION.fullmatch(stored["version"]):
            created = datetime.fromisoformat(stored["createdAt"]).astimezone(UTC)
            return _Identity(stored["version"], created)
    except (KeyError, OSError, TypeError, ValueError):
        pass
    return _Identity(str(time.time_ns()), datetime.fromtimestamp(0, UTC))


def read_model(folder: Path) -> ServedModel:
    description = _read_description(folder)
    try:
        channels, rows, columns = description["input"]["shape"]
        model = ServedModel(
            folder,
            description["name"],
            description["version"],
            description["binding"],
            (channels, rows, columns),
            tuple(description["labels"]),
            (folder / NETWORK_FILE).read_bytes(),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{folder / DESCRIPTION_FILE}: has a bad field: {error}") from error
    if version_of(model.binding, model.network) != model.version:
        raise InputError(f"{folder / NETWORK_FILE}: is not version {model.version}")
    return model


def record_audit(model: ServedModel, summary: dict[str, object]) -> None:
    description = _read_description(model.folder)
    if description.get("version") != model.version:
        raise InputError(f"{model.folder}: was replaced during the audit of {model.version}")
    _write_description(model.folder, description | {"audit": summary})


def _read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION_FILE
    try:
        description = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: is not JSON: {error}") from error
    if not isinstance(description, dict) or description.get("scheme") != "csps":
        raise InputError(f"{path}: does not describe a CSPS model")
    check_format_version(path, description.get("formatVersion"), FORMAT_VERSION)
    return description


def _write_description(folder: Path, description: dict[str, Any]) -> None:
    write_bytes(folder / DESCRIPTION_FILE, (json.dumps(description, indent=2) + "\n").encode())

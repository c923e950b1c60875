import hashlib
import json
import subprocess
import sys
from functools import partial
from itertools import pairwise

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from conftest import stripes, write_idx

from veil_training import fitting
from veil_training.augmentation import augment
from veil_training.csps.training import Pipeline
from veil_training.optimizers import Optimizers

SMALL = "--width 4 --levels 2 --filters 2 --head-width 8 --batch 16 --epochs 3 --rate 0.01"


@pytest.fixture
def train_by_default(tmp_path, veil_train):
    data = write_idx(tmp_path, *stripes(240, channels=3))

    def run(*flags, status=0):
        places = ["--out", tmp_path / "models", "--heads", tmp_path / "heads"]
        return veil_train("csps --name m", SMALL, "--data", data, *places, *flags, status=status)

    return run


@pytest.fixture
def train(train_by_default):
    return partial(train_by_default, "--binding unit")


def run_onnx(path, values):
    return onnxruntime.InferenceSession(path).run(None, {"input": values.astype(np.float32)})[0]


@pytest.mark.parametrize(("binding", "filters"), [("unit", 1), ("phase", 2)])
def test_the_files_serve_a_client_written_from_the_format_alone(train, tmp_path, binding, filters):
    figures = train("--ensemble 2 --binding", binding)
    folder, head = tmp_path / "models/m", tmp_path / "heads/m.onnx"
    assert {path.name for path in folder.iterdir()} == {"model.json", "network.onnx"}
    assert figures["accuracyByEnsemble"][0] == figures["accuracy"] > 0.9

    network = (folder / "network.onnx").read_bytes()
    shared = {
        "formatVersion": 1,
        "version": hashlib.sha256(f"veil-csps-1:{binding}:".encode() + network).hexdigest()[:16],
        "binding": binding,
        "labels": ["0", "1", "2"],
        "input": {"shape": [3, 12, 10], "min": [0], "max": [1]},
        "outputShape": [3 * filters, 12, 10],
    }
    description = json.loads((folder / "model.json").read_text())
    assert description.pop("createdAt").endswith("Z")
    assert description == shared | {"scheme": "csps", "name": "m"}
    [metadata] = onnx.load(head).metadata_props
    assert (metadata.key, json.loads(metadata.value)) == ("veil", shared | {"model": "m"})
    assert onnx.load_from_string(network).opset_import[0].version == 17

    images, targets = stripes(60, channels=3)
    x = np.fft.fft2(images.numpy() / 255)
    s = np.fft.fft2(np.random.default_rng(0).normal(size=x.shape))
    s /= abs(s)
    scale = np.sqrt(12 * 10)
    sent, key = (x * s, s.conj()) if binding == "unit" else (s * scale, x * s.conj() / scale)
    reply = run_onnx(folder / "network.onnx", np.fft.ifft2(sent).real.astype(np.float16))
    unbound = np.fft.ifft2(np.fft.fft2(reply.astype(np.float16)) * key.repeat(filters, 1)).real
    assert (run_onnx(head, unbound).argmax(1) == targets.numpy()).mean() > 0.9


def test_phase_is_the_default_and_training_again_keeps_the_live_version(train_by_default, tmp_path):
    def train(*flags):
        return train_by_default("--epochs 1", *flags)["version"]

    def files():
        paths = [*tmp_path.glob("models/*/*"), *tmp_path.glob("heads/*")]
        return {str(path.relative_to(tmp_path)): path.read_bytes() for path in paths}

    first, before = train(), files()
    earlier = json.loads(before["models/m/model.json"])
    assert earlier["binding"] == "phase"
    assert train("--seed 1") != first
    after = files()
    assert len(after) == 6
    for name, content in before.items():
        assert after[name.replace("/m", f"/m@{first}", 1)] == content
    assert json.loads(after["models/m/model.json"])["createdAt"] > earlier["createdAt"]
    train("--seed 2 --replace")
    assert files().keys() == after.keys()


def test_paths_are_checked_before_pytorch_loads(train, tmp_path):
    program = "import sys, veil_training.cli as c; print(c.main(), 'torch' in sys.modules)"
    command = [sys.executable, "-c", program, "csps", "--data", "absent"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "2 False\n"
    assert "also an input" in train("--out", tmp_path / "train-images-idx3-ubyte", status=2)


def test_a_float16_head_is_smaller_and_gives_the_same_logits(train, tmp_path):
    head, images = tmp_path / "heads/m.onnx", stripes(60, channels=3)[0].numpy() / 255
    flags = ("--head residual --checkpoint", tmp_path / "run.pt")
    version = train(*flags)["version"]
    size, logits = head.stat().st_size, run_onnx(head, images)
    assert train(*flags, "--float16-head")["version"] == version
    assert head.stat().st_size < 0.55 * size
    onnx.checker.check_model(head, full_check=True)
    np.testing.assert_allclose(run_onnx(head, images), logits, atol=0.01)


def test_an_interrupted_run_resumes_to_the_same_model(train, tmp_path, monkeypatch):
    train = partial(train, "--muon")
    uninterrupted = train()["version"]
    checkpoint, loss, steps = tmp_path / "run.pt", Pipeline.loss, iter(range(20))

    def interrupted(*arguments):
        if next(steps, None) is None:
            raise KeyboardInterrupt
        return loss(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "loss", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train("--checkpoint", checkpoint)
    assert torch.load(checkpoint)["epochs"] == 1
    assert train("--checkpoint", checkpoint)["version"] == uninterrupted
    assert "another run" in train("--seed 1 --checkpoint", checkpoint, status=2)

    torch.save({"formatVersion": 99}, checkpoint)
    assert "format version 99" in train("--checkpoint", checkpoint, status=2)
    checkpoint.write_bytes(b"junk")
    assert "damaged" in train("--checkpoint", checkpoint, status=2)


def test_the_main_network_learns_only_in_the_joint_epochs(train, tmp_path, monkeypatch):
    mains, heads = [], []

    def record(checkpoint, pipeline, *_):
        for history, network in [(mains, pipeline.main), (heads, pipeline.head)]:
            history.append(torch.cat([value.flatten() for value in network.state_dict().values()]))

    monkeypatch.setattr(fitting, "_save", record)
    train("--muon --epochs 5 --solo-epochs 2 --joint-epochs 2 --checkpoint", tmp_path / "run.pt")
    assert [torch.equal(*pair) for pair in pairwise(mains)] == [True, False, False, True]
    assert not any(torch.equal(*pair) for pair in pairwise(heads))


def test_a_joint_limit_shortens_only_the_joint_epochs(train, monkeypatch):
    sizes = []

    def record(images, *settings):
        sizes.append(len(images))
        return augment(images, *settings)

    monkeypatch.setattr("veil_training.csps.training.augment", record)
    train("--solo-epochs 1 --joint-epochs 1 --joint-limit 40")
    assert sum(sizes) == 216 + 40 + 216


def test_a_residual_head_learns_from_crops_and_exports(train, tmp_path):
    figures = train("--head residual --muon --solo-epochs 2 --solo-crop 8 --label-smoothing 0.1")
    assert min(figures["accuracy"], figures["accuracyWithoutServer"]) > 0.9
    images, targets = stripes(60, channels=3)
    logits = run_onnx(tmp_path / "heads/m.onnx", images.numpy() / 255)
    assert (logits.argmax(1) == targets.numpy()).mean() > 0.9


def test_crops_are_windows_from_every_position():
    torch.manual_seed(0)
    image = torch.arange(2 * 5 * 6).view(2, 5, 6)
    corners = set()
    for crop in augment(image.expand(200, -1, -1, -1), "shift", crop=4):
        top, left = divmod(int(crop[0, 0, 0]), 6)
        assert torch.equal(crop, image[:, top : top + 4, left : left + 4])
        corners.add((top, left))
    assert len(corners) == 2 * 3


def test_muon_moves_a_hidden_kernel_by_a_nearly_orthogonal_step():
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(8, 8, 3).to(memory_format=torch.channels_last)
    before = layer.weight.detach().clone()
    # The gradient's rows differ in size by a factor of 30, which the step must even out.
    gradient = torch.randn_like(before) * torch.linspace(1, 30, 8).view(8, 1, 1, 1)
    Optimizers(layer, weight_decay=0, muon=True).descend((layer.weight * gradient).sum(), 0.1)
    step = (before - layer.weight.detach()).flatten(1)
    left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    assert torch.cosine_similarity(step.flatten(), (left @ right).flatten(), dim=0) > 0.95


@pytest.mark.parametrize(("baseline", "serves"), [("no-secret", True), ("head-alone", False)])
def test_a_baseline_is_measured_and_never_written(train, tmp_path, baseline, serves):
    figures = train("--baseline", baseline)
    assert figures["accuracy"] > 0.9
    assert (figures["serverMultiplies"] > 0) == serves
    assert figures["clientMultiplies"] == 12 * 10 * 8 * 3 * 9 + 6 * 5 * 8 * 3
    assert not (tmp_path / "models").exists()


def test_mistakes_are_refused_before_training(train, tmp_path):
    assert "never reach the server" in train("--heads", tmp_path / "models/heads", status=2)
    assert "must match" in train("--name ../up", status=2)
    assert "at least 16 x 16" in train("--full-size", status=2)
    assert "is for --binding unit" in train("--binding phase --solo-epochs 1", status=2)
    assert "fewer than all 3" in train("--solo-epochs 3", status=2)
    assert "--head residual" in train("--solo-epochs 1 --solo-crop 8", status=2)
    assert "give 8 to 10" in train("--head residual --solo-epochs 1 --solo-crop 11", status=2)
    assert "not available" in train("--device abacus", status=2)


def test_top5_is_reported_where_classes_are_many():
    scores, targets = torch.arange(20.0).expand(4, -1), torch.tensor([19, 15, 14, 0])
    assert fitting.accuracies(scores, targets) == {"accuracy": 0.25, "top5": 0.5}
    assert "top5" not in fitting.accuracies(scores[:, :10], targets)

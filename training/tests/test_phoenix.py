import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from conftest import stripes, write_idx

from veil_training.phoenix import Quadratic
from veil_training.phoenix.recipes import Noise

# Initialisers of equal value share one tensor through Identity.
COMPILABLE = {"Add", "Div", "Flatten", "Gemm", "Identity", "Mul", "Sub"}


def logits(path, inputs):
    assert {node.op_type for node in onnx.load(path).graph.node} <= COMPILABLE
    feed = {"input": np.asarray(inputs, np.float32)}
    return onnxruntime.InferenceSession(path).run(None, feed)[0]


@pytest.fixture
def table(tmp_path):
    """Class 1 is an income over 50,000. One income is far out, and `site` never varies."""
    random = np.random.default_rng(0)
    incomes = [500_000, *random.uniform(0, 100_000, 999)]
    rows = (f"{random.integers(18, 80)},{i:.0f},7,{int(i > 50_000)}\n" for i in incomes)
    path = tmp_path / "people.csv"
    path.write_text("age,income,site,label\n" + "".join(rows))
    return path


def test_the_activation_is_the_polynomial_and_learns_both_terms():
    activation = Quadratic(a=2, b=-3)
    assert activation(torch.tensor([0.0, 1.0, -2.0])).tolist() == [0, -1, 14]
    assert len(list(activation.parameters())) == 2


def test_noise_has_the_scale_asked_for():
    torch.manual_seed(0)
    zeros = torch.zeros(20_000, 3)
    deviations = Noise(torch.tensor([0, 1, 50.0])).add_to(zeros).std(0)
    assert deviations.tolist() == pytest.approx([0, 1, 50], rel=0.02)
    uniform = Noise(torch.tensor(2.0), uniform=True).add_to(zeros)
    assert (uniform.min(), uniform.max()) == pytest.approx((-2, 2), abs=0.01)


@pytest.mark.parametrize(
    "flags", ["--sigma 0.5", "--uniform 1 --hidden 8,8", "--sigma 0.25 --hidden none"]
)
def test_the_image_recipe_exports_a_network_on_pixels(veil_train, tmp_path, flags):
    data, model = write_idx(tmp_path, *stripes(300)), tmp_path / "m.onnx"
    figures = veil_train("image --epochs 4 --batch 16", flags, "--data", data, "--out", model)
    assert figures["noisyAccuracy"] > 0.9
    images, targets = stripes(30)
    assert logits(model, images / 255).argmax(1).tolist() == targets.tolist()


def test_the_tabular_recipe_takes_raw_columns_and_tames_extreme_rows(veil_train, table):
    model = table.with_suffix(".onnx")

    def train(max_spread):
        figures = veil_train(
            "tabular --sigma Income=2000,age=5,site=0 --batch 32 --rate 0.01 --epochs 10",
            *("--max-spread", max_spread, "--data", table, "--test", table, "--out", model),
        )
        assert figures["features"] == ["age", "income", "site"]
        return logits(model, [[40, 20_000, 7], [40, 80_000, 7], [79, 500_000, 7]])

    tamed, wild = train(8), train(10**6)
    assert tamed.shape == (3, 1)
    assert tamed[0] < 0 < tamed[1]
    assert abs(tamed[2]) < abs(wild[2]) / 4


def test_sigma_must_name_every_feature(veil_train, table):
    message = veil_train("tabular --sigma age=5 --data", table, "--out", table.parent, status=2)
    assert "age, income, site" in message


def test_the_resnet_recipe_exports_ordinary_relus_and_skip_connections(veil_train, tmp_path):
    data, model = write_idx(tmp_path, *stripes(300)), tmp_path / "m.onnx"
    figures = veil_train("resnet --width 4 --epochs 8 --batch 16 --data", data, "--out", model)
    assert figures["accuracy"] > 0.9
    assert {"Conv", "Relu", "Add"} <= {node.op_type for node in onnx.load(model).graph.node}
    images, targets = stripes(30)
    feed = {"input": np.asarray(images / 255, np.float32)}
    classes = onnxruntime.InferenceSession(model).run(None, feed)[0].argmax(1)
    assert (classes == targets.numpy()).mean() > 0.9


def test_the_smoothed_recipe_names_a_cut_after_which_all_is_polynomial(veil_train, tmp_path):
    data, model = write_idx(tmp_path, *stripes(300)), tmp_path / "m.onnx"
    flags = "smoothed --sigma 0.25 --width 8 --muon --epochs 8 --batch 16 --data"
    figures = veil_train(flags, data, "--out", model)
    assert figures["noisyAccuracy"] > 0.9
    nodes = onnx.load(model).graph.node
    cut = [node.output[0] for node in nodes].index(figures["publicUntil"])
    assert {node.op_type for node in nodes[cut:]} <= COMPILABLE

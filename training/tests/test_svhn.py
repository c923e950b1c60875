import numpy as np
import pytest
import torch
from conftest import stripes
from scipy.io import savemat

from veil_training.data import dataset, read_images
from veil_training.errors import InputError

PIXELS = np.zeros((4, 5, 3, 2), np.uint8)
LABELS = np.array([[10], [3]], np.uint8)


@pytest.fixture
def save(tmp_path):
    def write(compressed=True, **arrays):
        savemat(tmp_path / "train_32x32.mat", arrays, do_compression=compressed)
        return tmp_path / "train_32x32.mat"

    return write


@pytest.mark.parametrize(("compressed", "label_type"), [(True, np.uint8), (False, np.float64)])
def test_pixels_keep_their_places_and_ten_is_zero(save, compressed, label_type):
    generator = np.random.default_rng(0)
    for rows, columns, count in generator.integers(1, 12, (10, 3)):
        pixels = generator.integers(256, size=(rows, columns, 3, count), dtype=np.uint8)
        labels = generator.integers(1, 11, (count, 1))
        data = read_images([save(compressed, X=pixels, y=labels.astype(label_type))])
        for image, colour in np.ndindex(count, 3):
            assert torch.equal(
                data.inputs[image, colour], torch.tensor(pixels[:, :, colour, image])
            )
        assert [data.labels[t] for t in data.targets] == [str(y)[-1] for y in labels[:, 0]]


def test_the_recipe_trains_on_it(save, veil_train):
    images, targets = stripes(120, channels=3, rows=32, columns=32)
    path = save(X=images.permute(2, 3, 1, 0).numpy(), y=(10 - targets[:, None]).byte().numpy())
    flags = "--baseline head-alone --head-width 4 --batch 12 --epochs 3 --rate 0.01"
    assert veil_train("csps", flags, "--data", path)["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": LABELS}, "no X of bytes"),
        ({"X": PIXELS / 255, "y": LABELS}, "no X of bytes"),
        ({"X": PIXELS.T, "y": LABELS}, "no X of bytes"),
        ({"X": PIXELS}, "one label for each of 2"),
        ({"X": PIXELS, "y": LABELS[:1]}, "one label for each of 2"),
        ({"X": PIXELS, "y": LABELS - 3}, "outside 1 to 10"),
    ],
)
def test_other_arrays_are_refused(save, arrays, message):
    with pytest.raises(InputError, match=message):
        read_images([save(**arrays)])


def test_a_file_that_is_cut_newer_or_too_large_is_refused(save, monkeypatch):
    path = save(X=np.zeros((32, 32, 3, 2), np.uint8), y=LABELS)
    content = path.read_bytes()
    for length in range(8, len(content) - 8, 5):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=path.name):
            read_images([path])
    path.write_bytes(content.replace(b"5.0", b"7.3", 1))
    with pytest.raises(InputError, match=r"MATLAB 7\.3"):
        read_images([path])
    path.write_bytes(content)
    monkeypatch.setattr(dataset, "MAX_DATA_BYTES", 1000)
    with pytest.raises(InputError, match="the limit is 1000"):
        read_images([path])

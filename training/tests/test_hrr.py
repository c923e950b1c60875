import numpy as np
import pytest
import torch

from veil_training.augmentation import augment
from veil_training.csps.hrr import conceal, reveal
from veil_training.csps.networks import FilterBank, UNet
from veil_training.csps.training import reverse_gradient

SHAPES = [(1, 28, 28), (3, 7, 10), (2, 12, 9), (3, 84, 84)]


@pytest.fixture(params=SHAPES, ids=str)
def images(request):
    torch.manual_seed(1)
    blank, flat = torch.zeros(1, *request.param), torch.ones(1, *request.param)
    return torch.cat([torch.rand(3, *request.param), blank, flat])


@pytest.mark.parametrize("binding", ["unit", "phase"])
def test_reveal_undoes_conceal(images, binding):
    torch.testing.assert_close(reveal(*conceal(images, binding)), images, atol=1e-4, rtol=0)


def test_unit_binding_keeps_the_magnitude_and_never_repeats(images):
    first, second = conceal(images, "unit")[0], conceal(images, "unit")[0]
    np.testing.assert_allclose(abs(np.fft.fft2(first)), abs(np.fft.fft2(images)), atol=1e-2)
    assert (first - second)[:3].abs().mean() > 0.1


def test_phase_binding_sends_the_same_unit_variance_noise_whatever_the_input(images):
    torch.manual_seed(2)
    sent = conceal(images, "phase")[0]
    torch.manual_seed(2)
    assert torch.equal(sent, conceal(1 - images, "phase")[0])
    np.testing.assert_allclose(sent.square().mean((2, 3)), 1, atol=1e-4)


def test_the_filter_bank_commutes_with_binding(images):
    bank = FilterBank(images.shape[1], filters=3)
    sent, key = conceal(images, "phase")
    torch.testing.assert_close(reveal(bank(sent), key), bank(images), atol=1e-4, rtol=0)


def test_the_unet_keeps_any_shape(images):
    assert UNet(images.shape[1:], width=2, levels=3)(images).shape == images.shape


def test_the_full_size_unet_has_the_papers_31_million_parameters():
    with torch.device("meta"):
        network = UNet((3, 32, 32), width=64, levels=5)
    assert round(sum(weights.numel() for weights in network.parameters()) / 1e6) == 31


def test_gradient_reversal_keeps_values_and_negates_gradients():
    values = torch.randn(5, requires_grad=True)
    passed = reverse_gradient(values, 0.5)
    passed.sum().backward()
    assert torch.equal(passed, values)
    assert torch.equal(values.grad, torch.full((5,), -0.5))


def test_augmentation_moves_each_image_on_its_own():
    dots = torch.zeros(400, 1, 28, 28)
    dots[:, :, 10, 20] = 1
    places = {(row, column) for _, _, row, column in augment(dots, "shift").nonzero().tolist()}
    assert places == {(row, column) for row in range(8, 13) for column in range(18, 23)}

"""A small residual network with ordinary ReLUs. Nothing in it is changed for encryption.

He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition", CVPR 2016.

The first layer halves the image, since each 8192 activations cost the client one refresh.
"""

from torch import Tensor, nn
from torch.nn import functional

from veil_training.augmentation import augment
from veil_training.data import Dataset
from veil_training.fitting import Checkpoint, Runtime, Schedule, fit

LABEL_SMOOTHING = 0.1


def normalised(inputs: int, outputs: int, side: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, padding=1, bias=False), nn.BatchNorm2d(outputs)
    )


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Sequential(normalised(width, width), nn.ReLU(), normalised(width, width))

    def forward(self, maps: Tensor) -> Tensor:
        return functional.relu(maps + self.change(maps))


def build_resnet(channels: int, width: int, classes: int) -> nn.Sequential:
    return nn.Sequential(
        *(normalised(channels, width, side=4, stride=2), nn.ReLU(), Block(width)),
        *(normalised(width, 2 * width, stride=2), nn.ReLU(), Block(2 * width)),
        *(normalised(2 * width, 4 * width, stride=2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4 * width, classes)),
    )


def train_resnet(
    data: Dataset,
    width: int,
    schedule: Schedule,
    runtime: Runtime,
    checkpoint: Checkpoint | None = None,
) -> nn.Sequential:
    network = build_resnet(data.shape[0], width, len(data.labels))

    def loss(images: Tensor, targets: Tensor) -> Tensor:
        logits = network(augment(images, "shift-flip"))
        return functional.cross_entropy(logits, targets, label_smoothing=LABEL_SMOOTHING)

    fit("resnet", network, loss, data, schedule, runtime, checkpoint)
    return network

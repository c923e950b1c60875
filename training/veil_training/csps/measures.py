"""What a trained pipeline achieves, and how its work divides between server and client."""

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from veil_training.csps.training import Pipeline
from veil_training.data import Dataset, Shape
from veil_training.fitting import Runtime, accuracies, infer, top_share


def measure(
    pipeline: Pipeline, test: Dataset, ensemble: int, runtime: Runtime
) -> dict[str, object]:
    """Accuracy with float16 on the wire, for one secret and for each ensemble up to `ensemble`."""

    def probabilities(images: Tensor) -> Tensor:
        return torch.softmax(pipeline(images)[0], dim=1)

    draws = torch.stack([infer(probabilities, test, runtime) for _ in range(ensemble)])
    figures: dict[str, object] = {"inputs": len(test), **accuracies(draws[0], test.targets)}
    if ensemble > 1:
        figures["accuracyByEnsemble"] = [top_share(sums, test.targets) for sums in draws.cumsum(0)]
    if (adversary := pipeline.adversary) is not None:
        guesses = infer(lambda images: adversary(pipeline(images)[1]), test, runtime)
        figures["jointAdversaryAccuracy"] = top_share(guesses, test.targets)
        figures["accuracyWithoutServer"] = top_share(
            infer(pipeline.head, test, runtime), test.targets
        )
    server = multiplies(pipeline.main, pipeline.input_shape, runtime)
    client = multiplies(pipeline.head, pipeline.output_shape, runtime)
    return figures | {
        "serverParameters": sum(weights.numel() for weights in pipeline.main.parameters()),
        "clientParameters": sum(weights.numel() for weights in pipeline.head.parameters()),
        "serverMultiplies": server,
        "clientMultiplies": client,
        "serverShare": round(server / (server + client), 4),
    }


def multiplies(network: nn.Module, shape: Shape, runtime: Runtime) -> int:
    """Multiplies in the convolutions and linear layers, for one input."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, *shape, device=runtime.device))
    return int(counter.get_total_flops()) // 2

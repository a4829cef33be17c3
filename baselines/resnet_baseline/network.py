"""torchvision's ResNet-50, with ImageNet weights and the inputs and outputs of a task."""

from pathlib import Path
from typing import Any

import torch
import torchvision
from safetensors import SafetensorError
from safetensors.torch import load_file

from connectomebench.public import BadInputError, UnavailableError, machine, model_folder

DEVICE = machine.torch_device()


def pretrained(weights: str, study_folder: Path) -> Any:
    network, path = torchvision.models.resnet50(), _weights_file(weights, study_folder)
    try:
        network.load_state_dict(load_file(path))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise UnavailableError(f"{path} holds no ResNet-50 weights: {str(error)[:200]}") from None
    return network


def adapted(network: Any, channels: int, classes: int) -> Any:
    """A widened first convolution repeats its filters, scaled so that repeated input gives the same response."""
    copies = channels // 3
    network.conv1.weight = torch.nn.Parameter(network.conv1.weight.detach().repeat(1, copies, 1, 1) / copies)
    network.conv1.in_channels = channels
    network.fc = torch.nn.Linear(network.fc.in_features, classes)
    return network.to(DEVICE, memory_format=torch.channels_last)


def _weights_file(weights: str, study_folder: Path) -> Path:
    if weights.endswith((".pt", ".pth", ".bin")):
        raise BadInputError(f"weights names {weights}, a pickle, which could run code; convert it to .safetensors")
    if weights.endswith(".safetensors"):
        return study_folder / Path(weights).expanduser()
    return model_folder(weights) / "model.safetensors"

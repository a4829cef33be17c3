"""Trains for a fixed number of steps, and resumes from a checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cnn_baseline.network import Network
from cnn_baseline.panels import Bytes
from connectomebench.public import machine, replacing, say

RATE, WEIGHT_DECAY = 4e-3, 0.05
PANELS_A_STEP = 4
"""Of each option, drawn at random."""
STEPS_A_CHECKPOINT, OPTIONS_AT_ONCE = 100, 64


def trained(panels: Bytes, labels: Sequence[int], steps: int, batch: int, seed: int, checkpoint: Path) -> Network:
    """Each class is drawn equally often, as it is in the questions."""
    torch.manual_seed(seed)
    device, targets = machine.torch_device(), torch.tensor(labels)
    network = Network(max(labels) + 1)
    network.to(device)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY)
    weights = 1 / targets.bincount()[targets]
    for step in range(_resume(checkpoint, network, optimizer), steps):
        random = torch.Generator().manual_seed(seed + step)  # So that a resumed run draws what an unbroken one would.
        drawn = torch.multinomial(weights, batch, replacement=True, generator=random)
        inputs = _varied(torch.from_numpy(panels[drawn.numpy()]), random).to(device) / 255
        loss = torch.nn.functional.cross_entropy(network(inputs), targets[drawn].to(device))
        optimizer.param_groups[0]["lr"] = RATE * min(10 * (step + 1) / steps, 1 - step / steps)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if (step + 1) % STEPS_A_CHECKPOINT == 0:
            with replacing(checkpoint) as draft, draft.open("wb") as file:
                torch.save([step + 1, network.state_dict(), optimizer.state_dict()], file)
    return network


def chances(network: Network, panels: Bytes) -> NDArray[np.float32]:
    """For each option, the probability of each class: the mean over its panels as they are, and mirrored."""
    network.eval()
    found = []
    with torch.inference_mode():
        for batch in torch.from_numpy(panels).split(OPTIONS_AT_ONCE):
            inputs = batch.to(machine.torch_device()) / 255
            found.append((network(inputs) + network(inputs.transpose(3, 4))).div(2).softmax(dim=1).cpu().numpy())
    return np.concatenate(found)


def _varied(options: Any, random: Any) -> Any:
    """Some of each option's panels, turned and mirrored."""
    chosen = torch.rand(options.shape[:2], generator=random).argsort(dim=1)[:, :PANELS_A_STEP]
    options = options[torch.arange(len(options))[:, None], chosen]
    turns, is_mirrored = divmod(int(torch.randint(8, (), generator=random)), 2)
    return (options.flip(4) if is_mirrored else options).rot90(turns, (3, 4))


def _resume(checkpoint: Path, network: Network, optimizer: Any) -> int:
    """Returns how many steps are done."""
    if not checkpoint.exists():
        return 0
    try:
        steps, weights, state = torch.load(checkpoint, "cpu", weights_only=True)
    except Exception:  # torch has several errors for a damaged file.
        say(f"    {checkpoint} was damaged, so this training starts again")
        return 0
    network.load_state_dict(weights)
    optimizer.load_state_dict(state)
    return int(steps)

"""Judges each panel, and weighs the panels' verdicts by how telling it finds them."""

from typing import Any

import torch
from torch import nn
from torch.nn.functional import avg_pool2d, max_pool2d

LAYERS = ((16, 1), (32, 2), (48, 2), (48, 1))
"""Channels and stride."""
SHRINKING = 4


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self, classes: int) -> None:
        super().__init__()
        layers, channels = [], 5
        for width, stride in LAYERS:
            layers += [nn.Conv2d(channels, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
            channels = width
        self.features = nn.Sequential(*layers)
        self.head = nn.Sequential(nn.Linear(3 * channels, 64), nn.ReLU(), nn.Linear(64, classes + 1))

    def forward(self, panels: Any) -> Any:
        """From options x panels x channels x rows x columns, between 0 and 1, to each option's logits."""
        flat = panels.flatten(0, 1)
        blue, orange = max_pool2d(flat[:, 2:], 3, 1, 1).split(1, dim=1)
        contact = blue * orange
        inputs = torch.cat([flat - 0.5, contact], dim=1).contiguous(memory_format=torch.channels_last)
        features = self.features(inputs)
        pooled = [_mean_over(features, contact), _mean_over(features, blue), features.amax(dim=(2, 3))]
        verdicts = self.head(torch.cat(pooled, dim=1)).unflatten(0, panels.shape[:2])
        return (verdicts[..., 1:] * verdicts[..., :1].softmax(dim=1)).sum(dim=1)


def _mean_over(features: Any, mask: Any) -> Any:
    weights = avg_pool2d(mask, SHRINKING)
    return (features * weights).sum(dim=(2, 3)) / (weights.sum(dim=(2, 3)) + 0.1)

"""What tells an object's class, and which view of it suits the project.

There are two views. The encoder's last layer knows kinds of thing and of surface. The fine features
know shapes, which tell look-alike symbols and parts apart. Either is noise where the other counts,
so each training mixes them as its own labels suggest.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from askbox.detector.features.feature_map import FeatureMap, pool
from askbox.detector.features.fine import FINE_CHANNELS
from askbox.detector.geometry import sizes
from askbox.detector.heads.classifier import MAX_ROWS, Classifier, ClassSamples
from askbox.detector.heads.ensemble import FOLDS, thin

SIZE_EMPHASIS = 8.0  # against the channels
SHAPE_INPUTS = 5 * FINE_CHANNELS  # a box's four quarters and its middle
SHAPE_SHARES = (0.0, 0.1, 0.3, 0.6, 0.9)  # the mixes to try
FIRST_SHARE = 0.6  # while there is no second image to try them on
SIZE_SHARE = 0.1
TRIED_BOXES, RIDGE, BIAS = 500, 0.4, 0.3


def identity(feature_map: FeatureMap, xyxy: Tensor) -> Tensor:
    """(N, channels + 2) a box's inside and its size."""
    inside = pool(feature_map.full_table, xyxy, (0.1, 0.9))[:, 0, 0]
    return torch.cat([inside, SIZE_EMPHASIS * (sizes(xyxy) * feature_map.extent).log()], 1)


def shape(feature_map: FeatureMap, xyxy: Tensor) -> Tensor:
    """(N, SHAPE_INPUTS), or (N, 0) without fine features."""
    if not feature_map.features.stages:
        return xyxy[:, :0]
    parts = [pool(feature_map.fine_table, xyxy, cuts) for cuts in ((0, 0.5, 1), (1 / 3, 2 / 3))]
    return torch.cat([each.flatten(1) for each in parts], 1).clamp(min=0).sqrt()


def emphasis(samples: ClassSamples, images: Tensor, channels: int) -> Tensor:
    """(inputs,) a factor for each column of `identity` and `shape`. `images` tells each box's."""
    inputs = samples.inputs
    if inputs.shape[1] == channels + 2 or not len(inputs):
        return inputs.new_ones(inputs.shape[1])
    last_layer = slice((channels - FINE_CHANNELS) // 2)  # the middle one only misleads here
    views = inputs.new_zeros(3, inputs.shape[1])
    columns = last_layer, slice(channels + 2, None), slice(channels, channels + 2)
    tried = slice(None, None, -(-len(inputs) // TRIED_BOXES))
    centred = inputs[tried] - inputs[tried].mean(0)
    for view, own in zip(views, columns, strict=True):
        view[own] = 1 / centred[:, own].square().sum(1).mean().clamp(min=1e-2)
    kernels = torch.stack([centred * view @ centred.T for view in views])
    weights = samples.weights[tried] * samples.weights.sum() / samples.weights[tried].sum()

    def mix(share: float) -> Tensor:
        return views.new_tensor([1 - share, share, SIZE_SHARE])

    def error(share: float) -> float:
        kernel = torch.tensordot(mix(share), kernels, 1)
        return _held_out_error(kernel, samples.labels[tried], weights, images[tried])

    share = min(SHAPE_SHARES, key=error) if len(images.unique()) > 1 else FIRST_SHARE
    return (mix(share) @ views).sqrt()


def cross_validate(
    inputs: Sequence[Tensor], labels: Sequence[Tensor], channels: int, classes: int
) -> Tensor:
    """(boxes, classes) from classifiers that never saw a box's image. Takes a tensor an image."""
    x, y = torch.cat(list(inputs)), torch.cat(list(labels))
    images = torch.cat([torch.full_like(each, place) for place, each in enumerate(labels)])
    classifier, folds = Classifier(x.shape[1], classes).to(x.device), images % FOLDS
    kept, weights = thin((y >= 0).to(x), MAX_ROWS, torch.Generator().manual_seed(0))
    samples = ClassSamples(x[kept], y[kept], weights, folds[kept])
    classifier.fit(samples, emphasis(samples, images[kept], channels))
    by_fold = torch.stack([classifier(x, fold) for fold in range(FOLDS)])
    return by_fold[folds, torch.arange(len(folds))]


def _held_out_error(kernel: Tensor, labels: Tensor, weights: Tensor, images: Tensor) -> float:
    """Of kernel ridge regression, when each image in turn is left out. That has a closed form."""
    inverse = torch.linalg.inv(kernel + BIAS + torch.diag(RIDGE / weights))
    within_images = inverse * (images[:, None] == images)
    residuals = torch.linalg.solve(within_images, inverse @ functional.one_hot(labels).to(kernel))
    return float(weights @ residuals.square().sum(1))

"""ResNet-18's first three stages, under a head that predicts a box at every eighth pixel."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet18

from askbox.detector.backbones.resnet import CHANNELS
from askbox.detector.features.flips import Flip

STRIDE = 8  # pixels
WIDTH = 96  # channels of the head
TYPICAL_SIDE = 40.0  # pixels; what an untrained head predicts
BACKGROUND_LOGIT = -4.0
MAX_LEVELS = 5


@dataclass(frozen=True)
class Cells:
    """What the network predicts at each cell of a batch of pictures, row by row."""

    points: Tensor  # (cells, 2) pixels
    objectness: Tensor  # (batch, cells) logits
    xyxy: Tensor  # (batch, cells, 4) pixels
    classes: Tensor  # (batch, cells, classes) logits


class Network(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        resnet = resnet18()
        self.conv1, self.bn1, self.layer1 = resnet.conv1, resnet.bn1, resnet.layer1
        self.layer2, self.layer3 = resnet.layer2, resnet.layer3
        self.from_fine = _block(CHANNELS[0], size=2, stride=2)
        self.from_middle, self.from_coarse = _block(CHANNELS[1]), _block(CHANNELS[2])
        self.level_bias = nn.Parameter(torch.zeros(MAX_LEVELS, WIDTH, 1, 1))
        self.tower = nn.Sequential(_block(WIDTH, size=3), _block(WIDTH, size=3))
        self.box = nn.Conv2d(WIDTH, 5, 3, padding=1)
        self.classify = nn.Linear(WIDTH + CHANNELS[2], classes)
        # A flip may turn one class into another, as with arrows, so each has its own correction.
        self.flipped = nn.Parameter(torch.zeros(Flip.BOTH + 1, WIDTH + CHANNELS[2], classes))
        nn.init.normal_(self.box.weight, std=0.005)
        self.box.bias = nn.Parameter(torch.tensor([BACKGROUND_LOGIT, 0, 0, 0, 0]))
        for frozen in self.frozen:
            frozen.requires_grad_(False)

    @property
    def frozen(self) -> tuple[nn.Module, ...]:
        """The first stage is not trained. It is the dearest, and edges are alike everywhere."""
        return self.conv1, self.bn1, self.layer1

    def start_from(self, resnet: nn.Module) -> None:
        """Copies the stages' weights from a pretrained ResNet-18."""
        own = self.state_dict()
        self.load_state_dict({k: v for k, v in resnet.state_dict().items() if k in own}, False)

    def forward(self, pixels: Tensor, levels: Tensor, flips: Tensor | None = None) -> Cells:
        """From normalised pictures whose sides are multiples of 16, and each one's level."""
        fine = self.layer1(functional.max_pool2d(self.bn1(self.conv1(pixels)).relu(), 3, 2, 1))
        middle = self.layer2(fine)
        coarse = self.layer3(middle)
        merged = (
            self.from_fine(fine) + self.from_middle(middle) + _doubled(self.from_coarse(coarse))
        )
        hidden = self.tower(merged + self.level_bias[levels].to(merged.dtype))
        box = self.box(hidden).float().flatten(2).transpose(1, 2)
        identity = torch.cat([hidden, _doubled(coarse)], 1).flatten(2).transpose(1, 2)
        classes = self.classify(identity)
        if flips is not None:
            classes = classes + identity @ (self.flipped[flips] * (flips > 0)[:, None, None])

        down, across = (torch.arange(side, device=box.device) for side in hidden.shape[2:])
        y, x = torch.meshgrid(down, across, indexing="ij")
        points = STRIDE * (torch.stack([x, y], -1).flatten(0, 1) + 0.5)
        centres = points + 2 * STRIDE * box[..., 1:3]
        halves = TYPICAL_SIDE / 2 * box[..., 3:].clamp(-4, 3).exp()
        xyxy = torch.cat([centres - halves, centres + halves], -1)
        return Cells(points, box[..., 0], xyxy, classes.float())


def _block(inputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, WIDTH, size, stride, padding=(size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(WIDTH), nn.ReLU())


def _doubled(cells: Tensor) -> Tensor:
    return functional.interpolate(cells, scale_factor=2.0)

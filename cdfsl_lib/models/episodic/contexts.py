"""Task contexts: from the support's maps (episodes, images, channels, height, width) to (episodes, CONTEXT_SIZE)."""

from torch import Tensor, nn

CONTEXT_SIZE = 128  # T3S's d: 64 means, then 64 log-variances
WIDTH = 64


class VideoContext(nn.Module):
    """T3S, Eq. 2: a small C3D that reads the support as the frames of a video, and so sees their order."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv3d(channels, WIDTH, 1, bias=False), nn.BatchNorm3d(WIDTH), nn.ReLU()),
            *(nn.Conv3d(WIDTH, WIDTH, 3, padding=1, bias=False), nn.BatchNorm3d(WIDTH), nn.ReLU()),
            nn.MaxPool3d(2, ceil_mode=True),
            nn.Conv3d(WIDTH, CONTEXT_SIZE, 3, padding=1),
        )

    def forward(self, maps: Tensor) -> Tensor:
        return self.layers(maps.transpose(1, 2)).float().mean(dim=(2, 3, 4))


class AverageContext(nn.Module):
    """LGM-Net's: the same layers in two dimensions for each image alone, then the mean over the images."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(channels, WIDTH, 1, bias=False), nn.BatchNorm2d(WIDTH), nn.ReLU()),
            *(nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False), nn.BatchNorm2d(WIDTH), nn.ReLU()),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.Conv2d(WIDTH, CONTEXT_SIZE, 3, padding=1),
        )

    def forward(self, maps: Tensor) -> Tensor:
        return self.layers(maps.flatten(0, 1)).float().unflatten(0, maps.shape[:2]).mean(dim=(1, 3, 4))

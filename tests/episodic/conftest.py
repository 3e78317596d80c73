import pytest
import torch

import cdfsl_lib as cd
from cdfsl_lib.models.episodic import EpisodeBatch
from cdfsl_lib.models.episodic.files import method_class


@pytest.fixture
def build():
    """Makes an untrained method on a tiny trunk, whose maps are 2×2 at 64 px."""

    def make(name, **options):
        torch.manual_seed(0)
        cls = method_class(name)
        return cls(cd.load_backbone("test_resnet"), cls.Options(**options), 7)

    return make


@pytest.fixture
def batch():
    def make(n_views=1, kind="episodes", size=32):
        """Two episodes of three classes, with two shots and two queries."""
        inputs = torch.rand(n_views, 2, 3, 4, 3, size, size, generator=torch.Generator().manual_seed(1))
        return EpisodeBatch(inputs, torch.arange(3)[:, None].expand(2, 3, 4), 2, kind)

    return make


@pytest.fixture
def codes():
    @torch.no_grad()
    def make(model, n_episodes=2, n_way=3, n_shot=2, n_queries=6, size=64):
        """A support and queries, as `adapt` takes them."""
        generator = torch.Generator().manual_seed(2)

        def encoded(*shape):
            images = torch.rand(*shape, 3, 4, 4, generator=generator).flatten(0, -4)
            return model.encode(model.trunk(torch.nn.functional.interpolate(images, size))).unflatten(0, shape)

        return encoded(n_episodes, n_way, n_shot), encoded(n_episodes, n_queries)

    return make

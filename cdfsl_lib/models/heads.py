"""Linear classifiers fitted to the support sets of many episodes at once.

Each takes features (episodes, images, dim) and the one-hot labels that all episodes share (images, way),
and returns weights (episodes, dim, way) and biases (episodes, 1, way).
"""

from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

Classifier = tuple[Tensor, Tensor]
Head = Callable[[Tensor, Tensor, torch.Generator], Classifier]

# Oh et al., Appendix C.1. The paper omits the dampening, without which the steps are ten times larger.
RATE, MOMENTUM, DAMPENING, WEIGHT_DECAY, EPOCHS, BATCH_SIZE = 0.01, 0.9, 0.9, 0.001, 100, 4
COSINE_SCALE = 2.0
RIDGE_PENALTY = 0.1  # relative to the support's variance, so that the scale of the features does not matter


def linear_probe(x: Tensor, y: Tensor, generator: torch.Generator) -> Classifier:
    """The paper's head: a new linear layer, trained by SGD for 100 epochs in batches of 4."""
    return sgd_in_the_dual(x, y, *start_and_batches(x, y, generator))


def start_and_batches(x: Tensor, y: Tensor, generator: torch.Generator) -> tuple[Classifier, list[Tensor]]:
    n_episodes, n_images, dim = x.shape
    bound = dim**-0.5  # torch.nn.Linear's initialisation
    start = torch.empty(n_episodes, dim + 1, y.shape[1]).uniform_(-bound, bound, generator=generator).to(x.device)
    # One order serves all episodes: their images are already in random places, so each still sees a random order.
    orders = torch.rand(EPOCHS, n_images, generator=generator).argsort(dim=1).to(x.device)
    return (start[:, :-1], start[:, -1:]), [batch for order in orders for batch in order.split(BATCH_SIZE)]


def sgd_in_the_dual(x: Tensor, y: Tensor, start: Classifier, batches: Iterable[Tensor]) -> Classifier:
    """Exactly `torch.optim.SGD`, without touching the weights.

    Every gradient is a combination of support features, so the weights always equal c · start + xᵀ α.
    SGD on the number c and the small matrix α needs only the inner products of the support.
    """
    n_episodes, n_images, _ = x.shape
    weight, bias = start
    gram = (x @ x.mT + 1).transpose(0, 1).contiguous()  # (images, episodes, images); the 1 stands for the bias
    first_logits = (x @ weight + bias).permute(1, 2, 0).contiguous()  # (images, way, episodes)
    alpha = x.new_zeros(n_episodes, y.shape[1], n_images)
    velocity = torch.zeros_like(alpha)
    c, c_velocity = 1.0, 0.0
    for step, batch in enumerate(batches):
        learned = gram.index_select(0, batch).transpose(0, 1) @ alpha.mT  # (episodes, batch, way)
        logits = first_logits.index_select(0, batch).mul_(c).add_(learned.permute(1, 2, 0))
        errors = logits.softmax(dim=1).sub_(y.index_select(0, batch)[..., None])  # (batch, way, episodes)
        share = 1 - DAMPENING if step else 1.0  # torch does not dampen the first step
        velocity.mul_(MOMENTUM).add_(alpha, alpha=share * WEIGHT_DECAY)
        velocity.index_add_(2, batch, errors.permute(2, 1, 0), alpha=share / len(batch))
        alpha.sub_(velocity, alpha=RATE)
        c_velocity = MOMENTUM * c_velocity + share * WEIGHT_DECAY * c
        c -= RATE * c_velocity
    return (alpha @ x).mT.add_(weight, alpha=c), c * bias + alpha.sum(dim=2)[:, None]


def cosine_probe(x: Tensor, y: Tensor, generator: torch.Generator) -> Classifier:
    """Baseline++'s head, for features of unit length: the same SGD on a direction and a length for each class.

    A direction stays in the span of the support and of its own start, so it is trained in those few coordinates.
    """
    (start, bias), batches = start_and_batches(x, y, generator)
    basis = torch.linalg.qr(x.mT).Q  # (episodes, dim, images)
    outside = start - basis @ (basis.mT @ start)
    z = F.pad(x @ basis, (0, 1))
    direction = torch.cat([basis.mT @ start, outside.norm(dim=1, keepdim=True)], dim=1)
    length = start.norm(dim=1, keepdim=True)
    optimizer = torch.optim.SGD([direction, length], RATE, MOMENTUM, DAMPENING, WEIGHT_DECAY)
    for batch in batches:
        norm = direction.square().sum(dim=1, keepdim=True).sqrt()
        unit, some = direction / norm, z[:, batch]
        errors = (some @ (COSINE_SCALE * length * unit)).softmax(dim=2) - y[batch]
        pull = some.mT @ errors * (COSINE_SCALE / len(batch))
        length.grad = (pull * unit).sum(dim=1, keepdim=True)
        direction.grad = (pull - length.grad * unit) * (length / norm)
        optimizer.step()
    weight = COSINE_SCALE * length * F.normalize(direction, dim=1)
    return basis @ weight[:, :-1] + F.normalize(outside, dim=1) * weight[:, -1:], torch.zeros_like(bias)


def prototype(x: Tensor, y: Tensor, generator: torch.Generator) -> Classifier:
    """The nearest class mean (Snell et al. 2017), written as the linear rule that it is."""
    means = x.mT @ (y / y.sum(dim=0))
    return 2 * means, -means.square().sum(dim=1, keepdim=True)


def ridge(x: Tensor, y: Tensor, generator: torch.Generator, penalty: float = RIDGE_PENALTY) -> Classifier:
    """Penalised least squares on the one-hot labels, in closed form. Classes count equally, whatever their sizes."""
    shares = (y / y.sum(dim=0)).mean(dim=1, keepdim=True)  # (images, 1)
    centre, roots = shares.T @ x, shares.sqrt()
    rows, targets = (x - centre).mul_(roots), (roots * (y - 1 / y.shape[1])).expand(len(x), -1, -1)
    few_images = x.shape[1] <= x.shape[2]
    gram = rows @ rows.mT if few_images else rows.mT @ rows
    diagonal = gram.diagonal(dim1=1, dim2=2)
    diagonal += penalty * diagonal.sum(dim=1, keepdim=True) / len(y) + 1e-12
    weight = rows.mT @ torch.linalg.solve(gram, targets) if few_images else torch.linalg.solve(gram, rows.mT @ targets)
    return weight, 1 / y.shape[1] - centre @ weight


def logistic(x: Tensor, y: Tensor, generator: torch.Generator) -> Classifier:
    """Multinomial logistic regression with C = 1, by accelerated gradient descent with restarts."""
    centre = x.mean(dim=1, keepdim=True)
    # Along the support's principal axes the curvature has a diagonal bound, which gives each axis its own step.
    u, singular, axes = torch.linalg.svd(x - centre, full_matrices=False)
    z = torch.cat([u * singular[:, None], torch.ones_like(u[..., :1])], dim=2)  # the last column is for the bias
    penalty = torch.cat([z.new_ones(z.shape[2] - 1, 1), z.new_zeros(1, 1)])
    step = 1 / (z.square().sum(dim=1)[..., None] / 2 + penalty)
    w = ahead = z.new_zeros(len(x), z.shape[2], y.shape[1])
    age = z.new_zeros(len(x), 1, 1)
    for _ in range(2000):
        gradient = z.mT @ ((z @ ahead).softmax(dim=2) - y) + penalty * ahead
        if gradient.abs().max() < 1e-3:
            break
        w, previous = ahead - step * gradient, w
        age = (age + 1) * ((gradient * (w - previous)).sum(dim=(1, 2), keepdim=True) < 0)
        ahead = w + age / (age + 3) * (w - previous)
    weight = axes.mT @ w[:, :-1]
    return weight, w[:, -1:] - centre @ weight


HEADS: dict[str, Head] = {"linear": linear_probe, "prototype": prototype, "ridge": ridge, "logistic": logistic}

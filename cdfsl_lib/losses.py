"""The papers' losses as pure functions. Equation numbers are those of Oh et al. 2022, or of T3S where it says so."""

import torch
import torch.nn.functional as F
from torch import Tensor


def nt_xent(z1: Tensor, z2: Tensor, temperature: float = 1.0) -> Tensor:
    """SimCLR (Appendix A.1): each of the 2B views must pick out its twin from the 2B - 1 others."""
    z = F.normalize(torch.cat([z1, z2]), dim=1)  # (2B, dim)
    logits = (z @ z.T / temperature).fill_diagonal_(float("-inf"))
    twins = torch.arange(len(z), device=z.device).roll(len(z1))
    return F.cross_entropy(logits, twins)


def info_nce(q: Tensor, k: Tensor, queue: Tensor, temperature: float = 1.0) -> Tensor:
    """MoCo (Appendix A.2): each query must prefer its own key to the queue of earlier keys."""
    q, k, queue = (F.normalize(vectors, dim=1) for vectors in (q, k, queue))
    logits = torch.cat([(q * k).sum(dim=1, keepdim=True), q @ queue.T], dim=1) / temperature  # (B, 1 + queue)
    return -logits.log_softmax(dim=1)[:, 0].mean()


def prediction_loss(p1: Tensor, p2: Tensor, z1: Tensor, z2: Tensor) -> Tensor:
    """BYOL and SimSiam (Appendices A.3, A.4): each view's prediction must point at the other view's projection.

    The two directions are summed, not averaged as in Eq. 2, so the range is 0 to 8. That weight matters in MSL.
    """
    return (4 - 2 * F.cosine_similarity(p1, z2.detach()) - 2 * F.cosine_similarity(p2, z1.detach())).mean()


def mixed_loss(supervised: Tensor, self_supervised: Tensor, gamma: float) -> Tensor:
    """Mixed-supervised learning, Eq. 3."""
    return (1 - gamma) * supervised + gamma * self_supervised


def teacher_divergence(student_logits: Tensor, teacher_probabilities: Tensor) -> Tensor:
    """STARTUP (Phoo and Hariharan 2021): KL(teacher ‖ student), summed over classes and averaged over images."""
    return F.kl_div(student_logits.log_softmax(dim=1), teacher_probabilities, reduction="batchmean")


def sharpened_distillation(student_logits: Tensor, teacher_logits: Tensor, temperature: float = 0.1) -> Tensor:
    """Dynamic Distillation (Islam et al. 2021): cross-entropy against the teacher's sharpened prediction."""
    return F.cross_entropy(student_logits, (teacher_logits.detach() / temperature).softmax(dim=1))


def symmetric_divergence(logits1: Tensor, logits2: Tensor) -> Tensor:
    """½ [KL(p ‖ q) + KL(q ‖ p)] of the softmaxes along the last axis, averaged over the other axes."""
    log_p, log_q = logits1.log_softmax(dim=-1), logits2.log_softmax(dim=-1)
    return ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(dim=-1).mean() / 2


def task_consistency(context1: Tensor, context2: Tensor) -> Tensor:
    """T3S, Eq. 5: the cross-entropy between the softmaxes of two views' contexts (episodes, dim), both ways.

    Each target is detached and its entropy subtracted, which keeps the gradient and makes agreement cost 0.
    """
    log_p = torch.cat([context1, context2]).log_softmax(dim=1)
    return F.kl_div(log_p, log_p.detach().roll(len(context1), dims=0), reduction="batchmean", log_target=True)


def gaussian_consistency(context1: Tensor, context2: Tensor) -> Tensor:
    """Another reading of T3S's Eq. 5: the symmetric KL, per dimension, between the Gaussians that the contexts hold."""
    (mean1, log_variance1), (mean2, log_variance2) = context1.chunk(2, dim=1), context2.chunk(2, dim=1)
    precision = (-log_variance1).exp() + (-log_variance2).exp()
    return ((log_variance1 - log_variance2).cosh() - 1 + (mean1 - mean2).square() * precision / 2).mean() / 2


def relations(embeddings: Tensor) -> Tensor:
    """T3S, Eq. 6: the cosine and the distance of each pair. (episodes, n, dim) to (episodes, 2, n, n)."""
    distances = squared_distances(embeddings, embeddings).clamp(min=1e-8).sqrt()
    return torch.stack([cosines(embeddings, embeddings), distances], dim=1)


def metric_loss(relations1: Tensor, relations2: Tensor, temperature: float = 1.0, relative: bool = False) -> Tensor:
    """T3S, Eq. 7. Each row becomes a distribution over the other images, in which near ones weigh most.

    `relative` divides the distances by their mean, so that shrinking the embeddings gains nothing.
    """

    def logits(matrices: Tensor) -> Tensor:
        n = matrices.shape[-1]
        others = matrices.flatten(-2)[..., 1:].unflatten(-1, (n - 1, n + 1))[..., :-1].reshape(-1, 2, n, n - 1)
        similarities, distances = others.unbind(dim=1)
        unit = distances.mean(dim=(1, 2), keepdim=True) if relative else 1
        return torch.stack([similarities, -distances / unit]) / temperature

    return symmetric_divergence(logits(relations1), logits(relations2))


def squared_distances(rows: Tensor, columns: Tensor) -> Tensor:
    """(..., n, dim) and (..., m, dim) to (..., n, m)."""
    return rows.square().sum(dim=-1)[..., None] - 2 * rows @ columns.mT + columns.square().sum(dim=-1)[..., None, :]


def cosines(rows: Tensor, columns: Tensor) -> Tensor:
    """(..., n, dim) and (..., m, dim) to (..., n, m)."""
    return F.normalize(rows, dim=-1) @ F.normalize(columns, dim=-1).mT


def attention_logits(similarities: Tensor, n_way: int) -> Tensor:
    """T3S, Eq. 9, in logarithms: a softmax over the support (..., way × shot), summed by class, (..., way)."""
    return similarities.unflatten(-1, (n_way, -1)).logsumexp(dim=-1)

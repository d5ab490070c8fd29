"""The minimum that `reconstruct` defines, by a direct solve that shares no code with it."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg


def one_map(field, values, confidence, weights, mask, spacing):
    """`field` and `weights` have their components last, with x first."""
    index = np.arange(values.size).reshape(values.shape)
    rows, targets = [], []
    for block, axis in enumerate(reversed(range(values.ndim))):
        here, there = np.delete(index, -1, axis).ravel(), np.delete(index, 0, axis).ravel()
        weight = weights[..., block].ravel()[here] * mask.flat[here] * mask.flat[there]
        here, there, root = here[weight > 0], there[weight > 0], np.sqrt(weight[weight > 0])
        pick = sparse.eye_array(values.size, format="csr")
        rows.append(sparse.diags_array(root / spacing[axis]) @ (pick[there] - pick[here]))
        targets.append(root * field[..., block].ravel()[here])
    differences, targets = sparse.vstack(rows), np.concatenate(targets)
    laplacian = (differences.T @ differences).tocsr()

    confidence = np.where(mask, confidence, 0).ravel()
    values = np.where(confidence > 0, values.ravel(), 0)
    _, parts = csgraph.connected_components(laplacian)
    loose = [parts == part for part in set(parts) - set(parts[confidence > 0])]
    fixed = np.isinf(confidence)
    fixed[[part.argmax() for part in loose]] = True
    soft = np.where(fixed, 0, confidence)
    u = np.where(fixed, values, 0)
    right = differences.T @ targets + soft * values - laplacian @ u
    if not fixed.all():
        u[~fixed] = linalg.spsolve(
            (laplacian + sparse.diags_array(soft))[~fixed][:, ~fixed].tocsc(), right[~fixed]
        )
    for part in loose:
        u[part] -= u[part].mean()
    return u.reshape(index.shape)


def reconstruct(field, values=0, confidence=0, weights=1, mask=1, spacing=1):
    field, rank = np.asarray(field, float), np.ndim(field) - 2
    channels = field.shape[-1] // rank
    u = np.empty((*field.shape[:-1], channels))
    values, confidence, mask = (
        np.broadcast_to(x, u.shape) + 0.0 for x in (values, confidence, mask)
    )
    weights = np.broadcast_to(weights, field.shape).astype(float)
    for example, channel in np.ndindex(len(u), channels):
        own, blocks = np.s_[example, ..., channel], np.s_[example, ..., channel::channels]
        u[own] = one_map(
            field[blocks],
            values[own].astype(float),
            confidence[own].astype(float),
            weights[blocks],
            mask[own] != 0,
            np.broadcast_to(spacing, rank),
        )
    return u

"""The gradient and Fisher information of z_ik = w . phi(x_i) - theta_k, over all views.

The parameter vector is each view's w followed by its theta, view after view.
"""

from __future__ import annotations

import itertools

import numpy as np
from scipy.sparse import csr_array

from molcore._data.segments import Segments
from molcore.joint._problem import JointLoss, JointProblem, Logits


class LinearSystem:
    def __init__(self, problem: JointProblem, phi: dict[str, np.ndarray]) -> None:
        self.problem, self.phi = problem, phi
        self.w: dict[str, slice] = {}
        self.theta: dict[str, slice] = {}
        self.size = 0
        for view, features in phi.items():
            middle = self.size + features.shape[1]
            self.w[view] = slice(self.size, middle)
            self.size = middle + problem.n_thresholds
            self.theta[view] = slice(middle, self.size)

    def logits(self, x: np.ndarray) -> Logits:
        return {v: (phi @ x[self.w[v]])[:, None] - x[self.theta[v]] for v, phi in self.phi.items()}

    def evaluate(self, x: np.ndarray) -> JointLoss:
        return self.problem.evaluate(self.logits(x))

    def gradient(self, at: JointLoss) -> np.ndarray:
        parts = []
        for view, phi in self.phi.items():
            parts += [at.gradient[view].sum(axis=1) @ phi, -at.gradient[view].sum(axis=0)]
        return np.concatenate(parts)

    def fisher(self, at: JointLoss) -> np.ndarray:
        """Its upper triangle."""
        segments, root = self.problem._units.segments, at._fisher_root
        n_cases, F = len(self.problem), np.zeros((self.size, self.size))
        per_case = {view: np.zeros((n_cases, root[view].shape[1])) for view in self.phi}
        for view in self.phi:
            per_case[view][segments[view].owners] = segments[view].reduce(np.add, root[view])
        for v, u in itertools.product(self.phi, repeat=2):
            shared = root[v] * per_case[u][segments[v].owner]
            block = -self.phi[v].T @ shared
            F[self.w[v], self.theta[u]], F[self.theta[u], self.w[v]] = block, block.T
            F[self.theta[v], self.theta[u]] = np.diag(shared.sum(axis=0))
        for v, u in itertools.combinations_with_replacement(self.phi, 2):
            F[self.w[v], self.w[u]] = self._weights_block(v, u, root, per_case[u])
        return F

    def _weights_block(self, v: str, u: str, root: Logits, u_per_case: np.ndarray) -> np.ndarray:
        first, second = (self.problem._units.segments[view] for view in (v, u))
        phi_v, phi_u = self.phi[v], self.phi[u]
        if first.single and second.single:  # then thresholds can be summed before the product
            weight = np.einsum("ik,ik->i", root[v], u_per_case[first.owner])
            if v == u:
                scaled = phi_v * np.sqrt(weight)[:, None]
                return scaled.T @ scaled
            rows = np.flatnonzero(weight)
            partners = np.searchsorted(second.owner, first.owner[rows])
            return (phi_v[rows].T * weight[rows]) @ phi_u[partners]
        _, left, right = np.intersect1d(first.owners, second.owners, True, return_indices=True)
        block = np.zeros((phi_v.shape[1], phi_u.shape[1]))
        for k in range(root[v].shape[1]):
            sums = _summing(first, root[v][:, k])[left] @ phi_v
            block += sums.T @ (sums if v == u else _summing(second, root[u][:, k])[right] @ phi_u)
        return block


def _summing(segments: Segments, weight: np.ndarray) -> csr_array:
    """The matrix that takes each case's weighted sum of its findings."""
    n = len(weight)
    structure = weight, np.arange(n), np.append(segments.starts, n)
    return csr_array(structure, shape=(len(segments.starts), n))

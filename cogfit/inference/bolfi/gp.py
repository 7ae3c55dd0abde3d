"""Gaussian processes for many outputs at the same inputs.

Each output has its own amplitude and noise, and they share length scales. One eigendecomposition then
serves them all, so a hundred summaries cost little more than one. It is NumPy, because the training set
grows at every stage and nothing here is run often enough to repay compiling it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, spatial

NOISE_RATIOS = np.exp(np.arange(-23.0, 12.0, 0.125))
MOST_POINTS_TUNED = 300
GROWTH = 1.33
"""The kernels are tuned again once there are so many times as many points."""
HOPELESS, POINTS_TO_JUDGE = 6.0, 80
"""A kernel that is so far behind in log marginal likelihood, on at least so many points, is not tuned again."""
USUAL_LOG_SCALE, PRIOR_SD = np.log(3.0), 1.2


@dataclass(frozen=True)
class Kernel:
    """A Matérn kernel on a linear trend: 5/2 if `smooth`, and otherwise 1/2, which copes with jumps.

    `settings` holds each input's log length scale, then the log weight of the trend. `noise_slopes` says how
    the log of a point's noise variance changes with each of its noise features.
    """

    smooth: bool
    settings: np.ndarray
    noise_slopes: np.ndarray

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The covariance of each pair of inputs."""
        r = self.distances(first, second)
        covariance = np.exp(-r)
        if self.smooth:
            covariance *= 1 + r * (1 + r / 3)
        covariance += np.exp(self.settings[-1]) * first @ second.T
        covariance += 1
        return covariance

    def variance(self, inputs: np.ndarray) -> np.ndarray:
        """The covariance of each input with itself."""
        return 2 + np.exp(self.settings[-1]) * (inputs**2).sum(axis=1)

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Distances in length scales."""
        return spatial.distance.cdist(self._scaled(first), self._scaled(second))

    def gradient(self, inputs: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """The gradient of sum(pull * covariance) in the settings, for a symmetric `pull`."""
        r, scaled = self.distances(inputs, inputs), self._scaled(inputs)
        radial = pull * np.exp(-r) * ((1 + r) / 3 if self.smooth else 1 / np.where(r > 0, r, np.inf))
        by_scale = 2 * (radial.sum(axis=1) @ scaled**2 - (scaled * (radial @ scaled)).sum(axis=0))
        return np.append(by_scale, np.exp(self.settings[-1]) * (inputs * (pull @ inputs)).sum())

    def _scaled(self, inputs: np.ndarray) -> np.ndarray:
        return inputs / np.exp(self.settings[:-1]) * (np.sqrt(5) if self.smooth else 1)


@dataclass(frozen=True)
class Processes:
    """Fitted processes.

    Attributes:
        kernels: the smooth and the rough kernel, each tuned, with the better first. A hopeless one is left out.
        tuned_on: how many points there were when they were last tuned.
        noise: each output's noise variance at a point whose noise features are 0.
        errors: each point's leave-one-out error.
        noise_shares: the share of that error's variance that is noise, and not the process's own uncertainty.
    """

    inputs: np.ndarray
    kernels: list[Kernel]
    tuned_on: int
    centre: np.ndarray
    basis: np.ndarray
    gains: np.ndarray
    coefficients: np.ndarray
    amplitude: np.ndarray
    noise: np.ndarray
    errors: np.ndarray
    noise_shares: np.ndarray

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        outputs: np.ndarray,
        features: np.ndarray,
        earlier: "Processes | None" = None,
        leading: np.ndarray | bool = True,
    ) -> "Processes":
        """Maximise the marginal likelihood. Noise may grow or fall with the columns of `features`.

        Only the `leading` outputs have a say in the kernel.
        """
        centre = np.median(outputs, axis=0)
        outputs = np.where(np.ptp(outputs, axis=0) > 0, outputs - centre, 0.0)
        usual = np.append(np.full(inputs.shape[1], USUAL_LOG_SCALE), -2.0)
        kernels = (
            earlier.kernels if earlier else [Kernel(it, usual, np.zeros(features.shape[1])) for it in (True, False)]
        )
        voting = np.flatnonzero(leading & outputs.any(axis=0))
        tuned_on = earlier.tuned_on if earlier else 0
        if len(voting) and (len(inputs) >= GROWTH * tuned_on or len(inputs) == tuned_on):
            rows = np.unique(np.linspace(0, len(inputs) - 1, MOST_POINTS_TUNED).astype(int))
            data = inputs[rows], outputs[rows][:, voting], features[rows]
            ranked, tuned_on = sorted((_tuned(k, *data) for k in kernels), key=lambda it: it[0]), len(inputs)
            kernels = [it for loss, it in ranked if tuned_on < POINTS_TO_JUDGE or loss <= ranked[0][0] + HOPELESS]
        weights = np.exp(-0.5 * features @ kernels[0].noise_slopes)
        values, basis = _spectrum(kernels[0](inputs, inputs), weights)
        projected = basis.T @ outputs
        gains, amplitude, ratio = _profile(values, projected)
        coefficients = basis @ (gains * projected)
        precision = basis**2 @ gains
        held_out = coefficients / precision, ratio * precision / weights[:, None] ** 2
        fitted = centre, basis, gains, coefficients, amplitude, amplitude * ratio
        return cls(inputs, kernels, tuned_on, *fitted, *held_out)

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        """Each output's expected value, shaped (points, outputs)."""
        return self.centre + self.kernels[0](inputs, self.inputs) @ self.coefficients

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the variance of that mean without the noise."""
        cross = self.kernels[0](inputs, self.inputs)
        left = self.kernels[0].variance(inputs)[:, None] - (cross @ self.basis) ** 2 @ self.gains
        return self.centre + cross @ self.coefficients, self.amplitude * np.maximum(left, 0)

    def held_out(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each pair (i, j) of these training points, the error and the variance of `predict` at j had both
        been left out, shaped (i, j, outputs). Keeping j would give i = j away, as the only uncertain one.
        """
        basis, coefficients = self.basis[rows], self.coefficients[rows]
        precision = np.stack([(basis * row) @ self.gains for row in basis])
        own = np.einsum("iik->ik", precision)
        shared = np.where(np.eye(len(rows), dtype=bool)[..., None], 0.0, precision / own[:, None])
        left = np.maximum(own - shared * precision, 1e-9 * own)
        errors = (coefficients - shared * coefficients[:, None]) / left
        return errors, self.amplitude * np.maximum(1 / left - self.noise_shares[rows] / own, 0)


def _spectrum(kernel: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values v and a basis B with (kernel + g / weights^2)^-1 = B diag(1 / (v + g)) B' for every g."""
    values, vectors = np.linalg.eigh(kernel * np.outer(weights, weights))
    return np.maximum(values, 0), vectors * weights[:, None]


def _profile(values: np.ndarray, projected: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each output's best noise ratio on a grid, with the amplitude and the gains 1 / (v + g) that follow."""
    gains = 1 / (values[:, None] + NOISE_RATIOS)
    amplitudes = gains.T @ projected**2 / len(values) + 1e-200
    best = np.argmin(len(values) * np.log(amplitudes) - np.log(gains).sum(axis=0)[:, None], axis=0)
    return gains[:, best], amplitudes[best, np.arange(len(best))], NOISE_RATIOS[best]


def negative_evidence(
    kernel: Kernel, inputs: np.ndarray, outputs: np.ndarray, features: np.ndarray
) -> tuple[float, np.ndarray]:
    """Minus the log marginal likelihood under a weak prior, with its gradient in the settings and slopes."""
    weights = np.exp(-0.5 * features @ kernel.noise_slopes)
    values, basis = _spectrum(kernel(inputs, inputs), weights)
    projected = basis.T @ (outputs / abs(outputs).max(axis=0).clip(1e-100))
    gains, amplitude, ratio = _profile(values, projected)
    coefficients = basis @ (gains * projected) / np.sqrt(amplitude)
    pull = 0.5 * ((basis * gains.sum(axis=1)) @ basis.T - coefficients @ coefficients.T)
    by_noise = 0.5 * ((basis**2 @ gains - coefficients**2) @ ratio / weights**2) @ features
    deviation = np.concatenate([kernel.settings[:-1] - USUAL_LOG_SCALE, [0.0], kernel.noise_slopes]) / PRIOR_SD
    loss = 0.5 * (len(inputs) * np.log(amplitude).sum() - np.log(gains).sum() + deviation @ deviation)
    loss -= outputs.shape[1] * np.log(weights).sum()
    return float(loss), np.append(kernel.gradient(inputs, pull), by_noise) + deviation / PRIOR_SD


def _tuned(kernel: Kernel, *data: np.ndarray) -> tuple[float, Kernel]:
    count = len(kernel.settings)
    found = optimize.minimize(
        lambda both: negative_evidence(Kernel(kernel.smooth, both[:count], both[count:]), *data),
        np.append(kernel.settings, kernel.noise_slopes),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-5.0, 5.0)] * (count - 1) + [(-10.0, 4.0)] + [(-2.0, 2.0)] * len(kernel.noise_slopes),
        options={"maxfun": 20, "ftol": 1e-4},
    )
    return found.fun, Kernel(kernel.smooth, found.x[:count], found.x[count:])

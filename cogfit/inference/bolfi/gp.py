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
USUAL_LOG_SCALE, SD_LOG_SCALE = np.log(3.0), 1.2


@dataclass(frozen=True)
class Processes:
    """Fitted processes: a Matérn 5/2 kernel with a length scale for each input, on a linear trend.

    Attributes:
        settings: the log length scales, then the log weight of the trend.
        noise: each output's noise variance at a point whose `looseness` is 1.
        residuals: each point's leave-one-out error, scaled to that same noise.
    """

    inputs: np.ndarray
    settings: np.ndarray
    centre: np.ndarray
    basis: np.ndarray
    gains: np.ndarray
    coefficients: np.ndarray
    amplitude: np.ndarray
    noise: np.ndarray
    residuals: np.ndarray

    @classmethod
    def fit(
        cls, inputs: np.ndarray, outputs: np.ndarray, looseness: np.ndarray, start: np.ndarray | None = None
    ) -> "Processes":
        """Maximise the marginal likelihood. `looseness` multiplies a point's noise variance in every output."""
        centre = np.average(outputs, axis=0, weights=1 / looseness)
        outputs = np.where(np.ptp(outputs, axis=0) > 0, outputs - centre, 0.0)
        spread = outputs.std(axis=0)
        tuned = np.unique(np.linspace(0, len(inputs) - 1, min(len(inputs), MOST_POINTS_TUNED)).astype(int))
        settings = np.append(np.full(inputs.shape[1], USUAL_LOG_SCALE), -2.0) if start is None else start
        if spread.any():
            standard = outputs[:, spread > 0] / spread[spread > 0]
            settings = optimize.minimize(
                _objective,
                settings,
                (inputs[tuned], standard[tuned], looseness[tuned] ** -0.5),
                jac=True,
                method="L-BFGS-B",
                bounds=[(-5.0, 5.0)] * inputs.shape[1] + [(-10.0, 4.0)],
                options={"maxfun": 20, "ftol": 1e-4},
            ).x
        values, basis = _spectrum(_kernel(inputs, inputs, settings), looseness**-0.5)
        projected = basis.T @ outputs
        gains, amplitude, ratio = _profile(values, projected)
        coefficients = basis @ (gains * projected)
        residuals = coefficients * np.sqrt(ratio / (basis**2 @ gains))
        return cls(
            inputs, settings, centre, basis, gains, coefficients, amplitude, amplitude * ratio, residuals
        )

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        """Each output's expected value, shaped (points, outputs)."""
        return self.centre + _kernel(inputs, self.inputs, self.settings) @ self.coefficients

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the variance of that mean without the noise."""
        cross = _kernel(inputs, self.inputs, self.settings)
        own = 2 + np.exp(self.settings[-1]) * (inputs**2).sum(axis=1, keepdims=True)
        return self.centre + cross @ self.coefficients, self.amplitude * np.maximum(
            own - (cross @ self.basis) ** 2 @ self.gains, 0
        )


def _distances(first: np.ndarray, second: np.ndarray, settings: np.ndarray) -> np.ndarray:
    scales = np.exp(settings[:-1]) / np.sqrt(5)
    return spatial.distance.cdist(first / scales, second / scales)


def _kernel(first: np.ndarray, second: np.ndarray, settings: np.ndarray) -> np.ndarray:
    r = _distances(first, second, settings)
    return (1 + r * (1 + r / 3)) * np.exp(-r) + 1 + np.exp(settings[-1]) * first @ second.T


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


def _objective(
    settings: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Minus the log marginal likelihood, with a weak prior on the length scales, and its gradient."""
    values, basis = _spectrum(_kernel(inputs, inputs, settings), weights)
    projected = basis.T @ outputs
    gains, amplitude, _ = _profile(values, projected)
    coefficients = basis @ (gains * projected) / np.sqrt(amplitude)
    pull = 0.5 * ((basis * gains.sum(axis=1)) @ basis.T - coefficients @ coefficients.T)
    r = _distances(inputs, inputs, settings)
    radial = pull * (1 + r) * np.exp(-r) * 5 / 3
    scaled = inputs / np.exp(settings[:-1])
    by_scale = 2 * (radial.sum(axis=1) @ scaled**2 - (scaled * (radial @ scaled)).sum(axis=0))
    by_trend = np.exp(settings[-1]) * (inputs * (pull @ inputs)).sum()
    deviation = (settings[:-1] - USUAL_LOG_SCALE) / SD_LOG_SCALE
    loss = 0.5 * (len(inputs) * np.log(amplitude).sum() - np.log(gains).sum() + deviation @ deviation)
    return float(loss), np.append(by_scale + deviation / SD_LOG_SCALE, by_trend)

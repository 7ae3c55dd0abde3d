"""The common priors in NumPy. Compiling them would take longer than all the rest of a small fit's sampling.

They agree with NumPyro to rounding, and use its links. Any other prior is compiled: see `prior_programs`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution, transforms, truncated
from scipy import special

from cogfit.model.discrete import Discrete
from cogfit.model.support import Support, unrepeated

Function = Callable[[np.ndarray], np.ndarray]
TRUNCATED = truncated.LeftTruncatedDistribution, truncated.RightTruncatedDistribution
TRUNCATED += (truncated.TwoSidedTruncatedDistribution,)  # type: ignore[assignment]
LOG_ROOT_TURN = math.log(2 * math.pi) / 2
SHARES = np.finfo(float).tiny, 1 - np.finfo(float).eps
"""NumPyro's sigmoid stops this far short of 0 and 1."""


class ClosedForm(Protocol):
    """One parameter's prior and link. Every array has a leading axis for the batch."""

    def evaluate(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values at unconstrained ones, and the log density of those, shaped (batch,)."""

    def log_prob(self, value: np.ndarray) -> np.ndarray:
        """Return the log density or log probability of values in natural units, shaped (batch,)."""

    def quantile(self, shares: np.ndarray) -> np.ndarray:
        """Return unconstrained values. They are draws from the prior if the shares are uniform."""


class Family(NamedTuple):
    """A distribution of single numbers, whose arguments may be arrays."""

    log_density: Function
    quantile: Function


class Elements(NamedTuple):
    """Independent numbers between bounds, which may be infinite."""

    family: Family
    low: np.ndarray
    high: np.ndarray

    def evaluate(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        has_low, has_high = np.isfinite(self.low).all(), np.isfinite(self.high).all()
        if has_low and has_high:
            width = self.high - self.low
            value = self.low + width * np.clip(special.expit(free), *SHARES)
            log_stretch = np.log(width) - abs(free) - 2 * np.log1p(np.exp(-abs(free)))
        elif has_low or has_high:
            value, log_stretch = self.low + np.exp(free) if has_low else self.high - np.exp(free), free
        else:
            value, log_stretch = free.copy(), np.zeros(())
        return value, _total(self.family.log_density(value) + log_stretch)

    def log_prob(self, value: np.ndarray) -> np.ndarray:
        inside = (value >= self.low) & (value <= self.high)
        return _total(np.where(inside, self.family.log_density(value), -np.inf))

    def quantile(self, shares: np.ndarray) -> np.ndarray:
        value = np.clip(self.family.quantile(shares), self.low, self.high)
        has_low, has_high = np.isfinite(self.low).all(), np.isfinite(self.high).all()
        if has_low and has_high:
            return np.log(value - self.low) - np.log(self.high - value)
        return np.log(value - self.low) if has_low else np.log(self.high - value) if has_high else value


class Ordered(NamedTuple):
    """Rising numbers, whose first value and log gaps are independent and unbounded."""

    family: Family

    def evaluate(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gaps = np.concatenate([free[..., :1], np.exp(free[..., 1:])], axis=-1)
        return gaps.cumsum(axis=-1), _total(self.family.log_density(free))

    def log_prob(self, value: np.ndarray) -> np.ndarray:
        log_gaps = np.log(np.diff(value, axis=-1))
        return _total(self.family.log_density(np.concatenate([value[..., :1], log_gaps], axis=-1))) - _total(log_gaps)

    def quantile(self, shares: np.ndarray) -> np.ndarray:
        return self.family.quantile(shares)


class Simplex(NamedTuple):
    """A Dirichlet prior. Each element takes a share of what the earlier ones left, and those are independent Betas."""

    concentration: np.ndarray

    def evaluate(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        taken, density = self._shares.evaluate(free - self._offsets)
        ones = np.ones((*taken.shape[:-1], 1))
        return np.append(taken, ones, axis=-1) * np.append(ones, (1 - taken).cumprod(axis=-1), axis=-1), density

    def log_prob(self, value: np.ndarray) -> np.ndarray:
        constant = special.gammaln(self.concentration.sum(axis=-1)) - special.gammaln(self.concentration).sum(axis=-1)
        return _total(special.xlogy(self.concentration - 1, value).sum(axis=-1) + constant)

    def quantile(self, shares: np.ndarray) -> np.ndarray:
        return self._shares.quantile(shares) + self._offsets

    @property
    def _shares(self) -> Elements:
        later = self.concentration[..., :0:-1].cumsum(axis=-1)[..., ::-1]
        return Elements(_beta(self.concentration[..., :-1], later), np.zeros(()), np.ones(()))

    @property
    def _offsets(self) -> np.ndarray:
        """They put equal elements at 0."""
        return np.log(np.arange(self.concentration.shape[-1] - 1, 0, -1))


class Steps(NamedTuple):
    """A discrete parameter, whose coordinates are standard normal."""

    link: Discrete

    def evaluate(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells = (free[..., None] > self.link.cuts).sum(axis=-1)
        return self.link.values[cells], _total(_normal(0.0, 1.0).log_density(free))

    def log_prob(self, value: np.ndarray) -> np.ndarray:
        return _total(np.log(((value[..., None] == self.link.values) * self.link.probabilities).sum(axis=-1)))

    def quantile(self, shares: np.ndarray) -> np.ndarray:
        return special.ndtri(shares)


def closed_form(prior: Distribution, support: Support) -> ClosedForm | None:
    """Return a prior in NumPy, or None if it is not a common one with valid arguments."""
    if isinstance(support.link, Discrete):
        return Steps(support.link)
    if support.corrected:
        return None
    prior = unrepeated(prior)
    if type(prior) is dist.Dirichlet:
        concentration = np.asarray(prior.concentration, float)
        return Simplex(concentration) if _are_positive(concentration) and concentration.shape[-1] > 1 else None
    if type(prior) is dist.TransformedDistribution:
        is_ordered = list(map(type, prior.transforms)) == [transforms.OrderedTransform]
        base = unrepeated(prior.base_dist)
        return Ordered(family) if is_ordered and type(base) is dist.Normal and (family := _family(base)) else None
    return Elements(family, support.low, support.high) if (family := _family(prior)) else None


def _family(prior: Distribution) -> Family | None:
    """A subclass may have changed anything, so only these very classes count."""
    if type(prior) in TRUNCATED and type(prior.base_dist) is dist.Normal:
        ends = getattr(prior, "low", -np.inf), getattr(prior, "high", np.inf)
        centre, sd, low, high = (np.asarray(it, float) for it in (prior.base_dist.loc, prior.base_dist.scale, *ends))
        return _cut_normal(centre, sd, low, high) if _are_positive(sd) and np.isfinite(centre).all() else None
    if type(prior) not in FAMILIES:
        return None
    make, signed, positive = FAMILIES[type(prior)]
    numbers = [np.asarray(getattr(prior, name), float) for name in (*signed, *positive)]
    is_valid = all(np.isfinite(it).all() for it in numbers) and all(map(_are_positive, numbers[len(signed) :]))
    return make(*numbers) if is_valid else None


def _normal(centre: np.ndarray | float, sd: np.ndarray | float) -> Family:
    constant = np.log(sd) + LOG_ROOT_TURN
    return Family(lambda x: -(((x - centre) / sd) ** 2) / 2 - constant, lambda p: centre + sd * special.ndtri(p))


def _cut_normal(centre: np.ndarray, sd: np.ndarray, low: np.ndarray, high: np.ndarray) -> Family:
    """It works in the lower tail, where probabilities keep their digits."""
    sign = np.where(low > centre, -1.0, 1.0)
    at_low, at_high = (special.ndtr(sign * (end - centre) / sd) for end in (low, high))
    whole = _normal(centre, sd)
    return Family(
        lambda x: whole.log_density(x) - np.log(abs(at_high - at_low)),
        lambda p: centre + sign * sd * special.ndtri(at_low + p * (at_high - at_low)),
    )


def _student(df: np.ndarray | float, centre: np.ndarray | float, scale: np.ndarray) -> Family:
    constant = special.betaln(df / 2, 0.5) + np.log(np.sqrt(df) * scale)
    return Family(
        lambda x: -(df + 1) / 2 * np.log1p(((x - centre) / scale) ** 2 / df) - constant,
        lambda p: centre + scale * special.stdtrit(df, p),
    )


def _uniform(low: np.ndarray, high: np.ndarray) -> Family:
    return Family(lambda x: np.zeros_like(x) - np.log(high - low), lambda p: low + p * (high - low))


def _beta(first: np.ndarray, second: np.ndarray) -> Family:
    constant = special.betaln(first, second)
    return Family(
        lambda x: special.xlogy(first - 1, x) + special.xlog1py(second - 1, -x) - constant,
        lambda p: special.betaincinv(first, second, p),
    )


def _gamma(shape: np.ndarray | float, rate: np.ndarray) -> Family:
    constant = shape * np.log(rate) - special.gammaln(shape)
    return Family(
        lambda x: special.xlogy(shape - 1, x) - rate * x + constant, lambda p: special.gammaincinv(shape, p) / rate
    )


def _positive_half(whole: Family) -> Family:
    return Family(lambda x: whole.log_density(x) + math.log(2), lambda p: whole.quantile((1 + p) / 2))


def _exp_of(logs: Family) -> Family:
    return Family(lambda x: logs.log_density(np.log(x)) - np.log(x), lambda p: np.exp(logs.quantile(p)))


FAMILIES: dict[type, tuple[Callable[..., Family], tuple[str, ...], tuple[str, ...]]] = {
    dist.Normal: (_normal, ("loc",), ("scale",)),
    dist.HalfNormal: (lambda sd: _positive_half(_normal(0.0, sd)), (), ("scale",)),
    dist.LogNormal: (lambda centre, sd: _exp_of(_normal(centre, sd)), ("loc",), ("scale",)),
    dist.StudentT: (lambda centre, df, scale: _student(df, centre, scale), ("loc",), ("df", "scale")),
    dist.Cauchy: (lambda centre, scale: _student(1.0, centre, scale), ("loc",), ("scale",)),
    dist.HalfCauchy: (lambda scale: _positive_half(_student(1.0, 0.0, scale)), (), ("scale",)),
    dist.Uniform: (_uniform, ("low", "high"), ()),
    dist.LogUniform: (lambda low, high: _exp_of(_uniform(np.log(low), np.log(high))), (), ("low", "high")),
    dist.Beta: (_beta, (), ("concentration1", "concentration0")),
    dist.Gamma: (_gamma, (), ("concentration", "rate")),
    dist.Exponential: (lambda rate: _gamma(1.0, rate), (), ("rate",)),
}
"""How to make each, from its arguments of either sign and then its positive ones."""


def _are_positive(numbers: np.ndarray) -> bool:
    return bool(((numbers > 0) & (numbers < np.inf)).all())


def _total(terms: np.ndarray) -> np.ndarray:
    return terms if terms.ndim == 1 else terms.sum(axis=tuple(range(1, terms.ndim)))

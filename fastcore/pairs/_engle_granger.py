"""The Engle-Granger (1987) test, as ``statsmodels.tsa.stattools.coint`` runs it: a constant, and lags chosen by AIC.

The null hypothesis is that the pair is not cointegrated.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import Floats, Ints, finite_vector
from fastcore.errors import InvalidInput
from fastcore.pairs import _kernels as kernels
from fastcore.pairs._kernels import MIN_BARS
from fastcore.pairs._panel import paired
from fastcore.pairs._significance import mackinnon_p_values
from fastcore.progress import Progress
from fastcore.spreading import spread_chunks

_BARS_PER_CHUNK = 2_000_000
_REASONS = {
    kernels.TOO_SHORT: f"too short: they share {{bars}} bars and the test needs {MIN_BARS}",
    kernels.CONSTANT: "constant: one price never moves on the {bars} bars they share",
    kernels.COLLINEAR: "collinear: one price is all but a copy of the other, which leaves no spread to test",
    kernels.DETERMINISTIC: "deterministic: the spread has too little noise to test",
}


@dataclass(frozen=True)
class Cointegration:
    """The fit ``log y = alpha + log_beta * log x + spread``, and the test of its spread."""

    bars: int
    lag: int
    statistic: float
    p_value: float
    alpha: float
    log_beta: float
    beta: float  # units of x that hedge one unit of y at the last prices
    spread_std: float  # in log units, so 0.01 is about 1% of y
    half_life: float  # in bars, from an AR(1) fit; NaN if the spread does not decay


@dataclass(frozen=True, eq=False)
class Scan:
    """The fields of ``Cointegration`` as columns, one element a tested pair. Row ``first`` is y, ``second`` is x."""

    first: Ints
    second: Ints
    bars: Ints
    lag: Ints
    statistic: Floats
    p_value: Floats
    alpha: Floats
    log_beta: Floats
    beta: Floats
    spread_std: Floats
    half_life: Floats
    skipped: tuple[tuple[int, int, str], ...]  # both rows, and why they could not be tested


def scan_pairs(log_prices: ArrayLike, cores: int | None = None, progress: Progress | None = None) -> Scan:
    """Test each symbol against every later one, on all the bars that both have.

    Args:
        log_prices: One row a symbol. NaN marks a bar that was not observed.
        cores: How many to use; all by default.
        progress: Advanced by one for each pair.

    >>> walks = np.random.default_rng(0).normal(0, 0.01, (30, 2000)).cumsum(axis=1)
    >>> len(scan_pairs(walks).p_value)
    435
    """
    panel = np.require(log_prices, np.float64, ["C", "W"])
    if panel.ndim != 2:
        raise InvalidInput(f"log_prices must have one row a symbol and one column a bar; got shape {panel.shape}.")
    if np.isinf(panel).any():
        raise InvalidInput("log_prices holds an infinity. Mark a bar without a positive price as NaN.")
    complete = ~np.isnan(panel).any(axis=1)
    first, second = map(np.ascontiguousarray, np.triu_indices(len(panel), 1))

    def test(start: int, stop: int) -> Floats:
        return kernels.scan_nb(panel, complete, first[start:stop], second[start:stop])

    chunks = spread_chunks(test, len(first), 1 + _BARS_PER_CHUNK // (1 + panel.shape[1]), cores, progress)
    answers = np.concatenate([np.empty((0, kernels.FIELDS)), *chunks])
    tested = answers[:, kernels.OUTCOME] == kernels.TESTED
    columns = np.ascontiguousarray(answers[tested].T)
    return Scan(
        first=first[tested],
        second=second[tested],
        bars=columns[kernels.BARS].astype(np.int64),
        lag=columns[kernels.LAG].astype(np.int64),
        statistic=columns[kernels.STATISTIC],
        p_value=mackinnon_p_values(columns[kernels.STATISTIC]),
        alpha=columns[kernels.ALPHA],
        log_beta=columns[kernels.LOG_BETA],
        beta=columns[kernels.LOG_BETA] * columns[kernels.LAST_RATIO],
        spread_std=columns[kernels.SPREAD_STD],
        half_life=columns[kernels.HALF_LIFE],
        skipped=tuple((int(first[i]), int(second[i]), _reason(answers[i])) for i in np.flatnonzero(~tested)),
    )


def _reason(answer: Floats) -> str:
    return _REASONS[int(answer[kernels.OUTCOME])].format(bars=int(answer[kernels.BARS]))


def engle_granger(log_y: ArrayLike, log_x: ArrayLike) -> Cointegration:
    """Test one pair. One that cannot be tested is refused with the reason.

    Args:
        log_y, log_x: Log prices on the same bars, never returns. The first is regressed on the second.

    >>> from fastcore.synthetic import synthetic_pair
    >>> y, x = (np.log(rows[59::60, 2]) for rows in synthetic_pair("2024-01-01", 90))
    >>> found = engle_granger(y, x)
    >>> found.p_value < 0.01, round(found.log_beta, 1)
    (True, 1.2)
    """
    scan = scan_pairs(np.stack(paired(log_y, log_x)))
    if scan.skipped:
        reason = scan.skipped[0][2]
        raise InvalidInput(f"The pair is {reason}. Use a longer range or other symbols.", reason=reason)
    return Cointegration(**{name: getattr(scan, name)[0].item() for name in Cointegration.__annotations__})


def unit_root_p_value(values: ArrayLike) -> float:
    """Return the Dickey-Fuller p-value of one series about its mean: small if it reverts, NaN if it has no noise.

    Args:
        values: At least ``MIN_BARS`` of them, in time order.

    >>> noise = np.random.default_rng(0).normal(size=500)
    >>> unit_root_p_value(noise) < 0.01 < unit_root_p_value(noise.cumsum())
    True
    """
    series = finite_vector("values", values, MIN_BARS)
    lag, statistic, _ = kernels.dickey_fuller_nb(series - series.mean(), np.empty(2 * len(series)))
    return float(mackinnon_p_values(statistic, series=1)) if lag >= 0 else np.nan

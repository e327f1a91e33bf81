"""Walk-forward folds, as times only, so that every engine uses the same ones."""

from dataclasses import dataclass

from fastcore.errors import InvalidInput
from fastcore.times import DAY_MS


@dataclass(frozen=True)
class Fold:
    """Half-open ranges in ms. Testing starts where training ends, so a fit never sees its own test."""

    training_start: int
    testing_start: int
    testing_end: int


def walk_forward_folds(
    start_ms: int,
    end_ms: int,
    training_days: int,
    testing_days: int,
    step_days: int | None = None,
    anchored: bool = False,
) -> list[Fold]:
    """Return every whole fold in a range.

    Args:
        start_ms, end_ms: The half-open range.
        training_days, testing_days: The length of each part of a fold.
        step_days: From one fold to the next; by default ``testing_days``.
        anchored: Whether training always begins at ``start_ms``, and so grows.

    >>> [fold.testing_start // DAY_MS for fold in walk_forward_folds(0, 100 * DAY_MS, 60, 20)]
    [60, 80]
    """
    if min(training_days, testing_days, step_days or 1) < 1:
        raise InvalidInput("training_days, testing_days and step_days must each be 1 or more.")
    training, testing = training_days * DAY_MS, testing_days * DAY_MS
    splits = range(start_ms + training, end_ms - testing + 1, (step_days or testing_days) * DAY_MS)
    if not splits:
        raise InvalidInput(
            f"One fold needs {training_days + testing_days} days, and the range has {(end_ms - start_ms) // DAY_MS}"
            " after warm-up. Widen the dates, or shorten training_days or testing_days."
        )
    return [Fold(start_ms if anchored else split - training, split, split + testing) for split in splits]

"""Fuzzy-ARTMAP (Carpenter and others, 1992) as a classifier, with Dubrawski's eight parameters."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from hwlwr.arrays import Floats, Ints
from hwlwr.jit import compiled

__all__ = ["UNKNOWN", "FuzzyArtmap", "apply_complement_coding", "get_category_bytes"]

Float32s = NDArray[np.float32]

UNKNOWN = -1
_OVERLAP_ROW, _CHOICE_ROW = range(2)  # of `scores`
_MATCH_STEP = 1e-4  # how far match tracking raises the vigilance past a wrong category's match


def apply_complement_coding(x: Floats) -> Float32s:
    """Return each column scaled to 0..1, followed by one minus each."""
    span = np.ptp(x, axis=0)
    scaled = (x - x.min(axis=0)) / np.where(span > 0, span, 1)
    return np.ascontiguousarray(np.hstack([scaled, 1 - scaled]), np.float32)


def get_category_bytes(feature_count: int, class_count: int) -> int:
    """Return the size of a category's template and map-field row, in single precision."""
    return 4 * (feature_count + class_count)


@compiled(fastmath=True)
def _score_categories(
    templates: Float32s, sizes: Float32s, count: int, sample: Float32s, choice: float, scores: Float32s
) -> None:
    """Fill `scores` with each category's overlap |I ∧ w| and its choice value."""
    overlaps, choices = scores[_OVERLAP_ROW], scores[_CHOICE_ROW]
    overlaps[:count] = 0
    for feature in range(0, len(sample), 2):
        first, second = templates[feature], templates[feature + 1]
        a, b = sample[feature], sample[feature + 1]
        for category in range(count):
            overlaps[category] += min(first[category], a) + min(second[category], b)
    for category in range(count):
        choices[category] = overlaps[category] / (np.float32(choice) + sizes[category])


@compiled()
def _select_category(scores: Float32s, count: int, min_overlap: float) -> int:
    """Return the first category with the highest choice value among those that pass the vigilance test."""
    # Floats of one sign order like their bits, and a maximum of integers vectorises.
    overlaps, ranks = scores[_OVERLAP_ROW], scores[_CHOICE_ROW].view(np.int32)
    threshold, best = np.float32(min_overlap), np.int32(-1)
    for category in range(count):
        rank = ranks[category]
        best = max(best, rank if overlaps[category] >= threshold else np.int32(-1))
    if best >= 0:
        for category in range(count):
            if ranks[category] == best and overlaps[category] >= threshold:
                return category
    return UNKNOWN


@compiled()
def _train_categories(
    settings: Floats, x: Float32s, y: Ints, epochs: int, templates: Float32s, sizes: Float32s, links: Float32s
) -> int:
    """Train `templates`, `sizes` and `links` in place, and return the number of categories."""
    vigilance, slow_rate, choice, map_vigilance, map_rate = settings
    count, input_count, scores = 0, x.shape[1] // 2, np.empty((2, len(sizes)), np.float32)
    for step in range(epochs * len(x)):
        sample, label = x[step % len(x)], y[step % len(x)]
        _score_categories(templates, sizes, count, sample, choice, scores)
        winner = _select_category(scores, count, vigilance * input_count)
        while winner != UNKNOWN and links[winner, label] < map_vigilance:
            winner = _select_category(scores, count, scores[_OVERLAP_ROW, winner] + _MATCH_STEP * input_count)
        rate = slow_rate
        if winner == UNKNOWN:
            if count == len(sizes):
                break
            winner, count, rate = count, count + 1, 1.0
        size = 0.0
        for feature in range(len(sample)):
            old = templates[feature, winner]
            templates[feature, winner] = rate * min(old, sample[feature]) + (1 - rate) * old
            size += templates[feature, winner]
        sizes[winner] = size
        for other in range(links.shape[1]):
            if other != label:
                links[winner, other] *= 1 - map_rate
                if links[winner, other] < 1e-30:  # subnormal numbers are slow
                    links[winner, other] = 0
    return count


@compiled()
def _recall_categories(
    vigilance: float, choice: float, x: Float32s, templates: Float32s, sizes: Float32s, count: int
) -> Ints:
    winners, scores = np.empty(len(x), np.int64), np.empty((2, len(sizes)), np.float32)
    min_overlap = vigilance * (x.shape[1] // 2)
    for row in range(len(x)):
        _score_categories(templates, sizes, count, x[row], choice, scores)
        winners[row] = _select_category(scores, count, min_overlap)
    return winners


@dataclass(kw_only=True, eq=False, repr=False)
class FuzzyArtmap(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """For rows from `apply_complement_coding` and labels from 0 up. The defaults are Dubrawski's expert's.

    The recall vigilances are fractions of the training ones. Training ends early at `max_categories`.
    """

    vigilance: float = 0.89  # ρ
    rate: float = 0.3  # β
    choice: float = 0.01  # α
    recall_vigilance: float = 0.9
    recall_choice: float = 0.01
    map_vigilance: float = 1.0  # ρab
    map_rate: float = 1.0  # βab
    recall_map_vigilance: float = 1.0
    epochs: int = 3
    max_categories: int = 4096

    def fit(self, X: Float32s, y: Ints) -> Self:
        self.classes_ = np.arange(y.max() + 1)
        self._templates = np.ones((X.shape[1], self.max_categories), np.float32)
        self._sizes = np.zeros(self.max_categories, np.float32)
        links = np.ones((self.max_categories, len(self.classes_)), np.float32)
        settings = np.array(
            [self.vigilance, self.rate, self.choice, self.map_vigilance, self.map_rate], float
        )
        self.categories_ = _train_categories(settings, X, y, self.epochs, self._templates, self._sizes, links)
        self._links = links[: self.categories_]
        return self

    def predict(self, X: Float32s) -> Ints:
        """Return labels, with `UNKNOWN` where no category or no link passes its recall vigilance."""
        vigilance, choice = float(self.recall_vigilance * self.vigilance), float(self.recall_choice)
        winners = _recall_categories(vigilance, choice, X, self._templates, self._sizes, self.categories_)
        links = self._links[winners]
        linked = links.max(axis=1) >= self.recall_map_vigilance * self.map_vigilance
        return np.where((winners != UNKNOWN) & linked, links.argmax(axis=1), UNKNOWN)

"""The cross-sectional model's features: which views of which signals it uses, and how they are computed.

Features are only ever appended, when the data first calls for them. So an asset that lists later, with its
own signals or group, changes no earlier computation.
"""

from enum import IntEnum
from itertools import batched
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, Ints, compile_helper, select_branchless
from sp_strategy.core.rounds import Rounds
from sp_strategy.rules.features import MAX_FEATURE, SQUARE_SCALE, convert_to_normal_score
from sp_strategy.rules.regression import GRAM_BLOCK_WIDTH

ALL_GROUPS = -1
MAX_SET_SIZE = 16
"""The most features in one set, which bounds the size of the matrices that a fit factorises."""


class View(IntEnum):
    """A way to turn a signal into a feature."""

    OWN = 0
    """Its standardised value against the asset's own past."""
    ACROSS = 1
    """The normal score of its rank across the available assets."""
    WITHIN_GROUP = 2
    """The normal score of its rank within the asset's group."""
    OWN_SQUARED = 3
    ACROSS_SQUARED = 4


class Family(IntEnum):
    """A kind of feature set. The sets of one family share a prior."""

    BLEND = 0
    """The linear views of the mean of the signals whose directions are known."""
    LINEAR = 1
    """The linear views of one signal."""
    SQUARED = 2
    """The squared views of one signal."""
    BY_GROUP = 3
    """A signal that all the assets share, once for each group."""


LINEAR_VIEWS = (View.OWN, View.ACROSS, View.WITHIN_GROUP)
SQUARED_VIEWS = (View.OWN_SQUARED, View.ACROSS_SQUARED)


class ViewLayout(NamedTuple):
    """The features, in consecutive sets. A set's slopes have a joint prior.

    Attributes:
        signals: By feature, its signal's index. The index after the last signal's is the blend.
        views: By feature, its `View`.
        groups: By feature, the group outside which it is zero, or `ALL_GROUPS`.
        set_bounds: The first feature of each set, then the number of features.
        families: By set, its `Family`.
        partition_bounds: The first feature of each diagonal block of the Gram matrix, then the number of
            features. A set lies within one partition.
    """

    signals: Ints
    views: Ints
    groups: Ints
    set_bounds: Ints
    families: Ints
    partition_bounds: Ints


class LayoutBuilder:
    """Appends feature sets as signals and groups appear.

    Args:
        directions: Each signal's known sign, or 0.
        group_count: The number of groups.

    Attributes:
        layout: The current layout. It is replaced whenever it grows.
    """

    def __init__(self, directions: Floats, group_count: int) -> None:
        self._has_views = np.zeros(len(directions), bool)
        self._has_group_feature = np.zeros((len(directions), group_count), bool)
        self._features: list[tuple[int, int, int]] = []
        self._set_bounds = [0]
        self._families: list[int] = []
        self._partition_starts = [0]
        self._partition_width = 0
        # With one group that view is always 0. Leaving it out changes no slope, and saves much time.
        self._unused_view = View.WITHIN_GROUP if group_count == 1 else None
        self._append_set(Family.BLEND, [(len(directions), view, ALL_GROUPS) for view in LINEAR_VIEWS])
        self.layout = self._build_layout()

    def extend(self, specific_counts: Ints, shared_counts: Ints, group_counts: Ints) -> None:
        """Append the sets that the rounds so far call for.

        Args:
            specific_counts: By signal, the number of rounds in which it differed between assets.
            shared_counts: By signal, the number of rounds in which all the assets had the same value.
            group_counts: By group, the number of ballots that its assets have cast.
        """
        set_count = len(self._families)
        for signal in np.flatnonzero((specific_counts > 0) & ~self._has_views).tolist():
            self._has_views[signal] = True
            self._append_set(Family.LINEAR, [(signal, view, ALL_GROUPS) for view in LINEAR_VIEWS])
            self._append_set(Family.SQUARED, [(signal, view, ALL_GROUPS) for view in SQUARED_VIEWS])
        if np.count_nonzero(group_counts) > 1:
            is_new = np.outer(shared_counts > specific_counts, group_counts > 0) & ~self._has_group_feature
            self._has_group_feature |= is_new
            for signal in np.flatnonzero(is_new.any(axis=1)).tolist():
                for groups in batched(np.flatnonzero(is_new[signal]).tolist(), MAX_SET_SIZE, strict=False):
                    self._append_set(Family.BY_GROUP, [(signal, View.OWN, group) for group in groups])
        if len(self._families) > set_count:
            self.layout = self._build_layout()

    def _append_set(self, family: Family, features: list[tuple[int, int, int]]) -> None:
        self._partition_width += len(features)
        if self._partition_width > GRAM_BLOCK_WIDTH:
            self._partition_starts.append(len(self._features))
            self._partition_width = len(features)
        if family == Family.LINEAR:
            features = [feature for feature in features if feature[1] != self._unused_view]
        self._features += features
        self._set_bounds.append(len(self._features))
        self._families.append(family)

    def _build_layout(self) -> ViewLayout:
        signals, views, groups = np.array(self._features, np.int64).T.copy()
        return ViewLayout(
            signals,
            views,
            groups,
            set_bounds=np.array(self._set_bounds, np.int64),
            families=np.array(self._families, np.int64),
            partition_bounds=np.array([*self._partition_starts, len(self._features)], np.int64),
        )


@compile_helper
def compute_views(rounds: Rounds, row: int, asset: int, directions: Floats, views: Floats) -> None:
    """Compute every view of one asset's signals. An absent signal gives zeros.

    Args:
        rounds: The block.
        row: The row of `rounds.values`.
        asset: The asset's index.
        directions: Each signal's weight in the blend, as in `FittedModel.directions`.
        views: Receives (signals, then the blend) x `View`.
    """
    own_blend = 0.0
    across_blend = 0.0
    group_blend = 0.0
    for signal in range(len(directions)):
        value = rounds.values[row, asset, signal]
        rank = rounds.ranks[row, asset, signal]
        own = 0.0
        own_squared = 0.0
        if not np.isnan(value):
            own = min(max(float(value), -MAX_FEATURE), MAX_FEATURE)
            own_squared = (own**2 - 1) * SQUARE_SCALE
        across = convert_to_normal_score(rank)
        within_group = convert_to_normal_score(rounds.group_ranks[row, asset, signal])
        views[signal, View.OWN.value] = own
        views[signal, View.ACROSS.value] = across
        views[signal, View.WITHIN_GROUP.value] = within_group
        views[signal, View.OWN_SQUARED.value] = own_squared
        views[signal, View.ACROSS_SQUARED.value] = 0.0 if np.isnan(rank) else (across**2 - 1) * SQUARE_SCALE
        own_blend += directions[signal] * own
        across_blend += directions[signal] * across
        group_blend += directions[signal] * within_group
    views[-1, View.OWN.value] = own_blend
    views[-1, View.ACROSS.value] = across_blend
    views[-1, View.WITHIN_GROUP.value] = group_blend


@compile_helper
def select_features(layout: ViewLayout, views: Floats, group: int, features: Floats) -> None:
    """Write the `features` in `layout` of an asset in `group`, from the `views` of `compute_views`."""
    for j in range(len(features)):
        # Unsigned indices spare the test for a negative one.
        value = views[np.uint64(layout.signals[j]), np.uint64(layout.views[j])]
        is_in_group = (layout.groups[j] == ALL_GROUPS) | (layout.groups[j] == group)
        features[j] = select_branchless(is_in_group, value, 0.0)

"""`top`'s buffer and group neutrality."""

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.allocation.simulation import create_universe, run_policy


def select_naively(scores, count, buffer, side):
    """Yield each round's holdings on one `side`."""
    held = []
    for _, row in scores.iterrows():
        ranking = list((side * row).dropna().sort_values(ascending=False).index)
        held = [name for name in ranking[: count + buffer] if name in held]
        held += [name for name in ranking if name not in held][: count - len(held)]
        yield sorted(held)


@pytest.mark.parametrize("buffer", [0, 1, 5])
@pytest.mark.parametrize("short", [False, True])
def test_a_holding_stays_until_its_rank_passes_the_buffer(buffer, short):
    closes, scores, _ = create_universe(buffer, 60, 24)
    scores.iloc[20:30, :4] = np.nan
    targets = run_policy(closes, scores, False, portfolio=f"top:n=4,buffer={buffer}", short=short).targets
    for side in (1, -1)[: 1 + short]:
        held = [sorted(row.index[side * row > 0]) for _, row in targets.iterrows()]
        assert held == list(select_naively(scores, 4, buffer, side))
    np.testing.assert_allclose(targets.abs().sum(axis=1), 1)


@pytest.mark.parametrize("short", [False, True])
def test_groups_share_the_positions_and_the_buffer_by_size(short):
    closes, scores, _ = create_universe(0, 40, 40)
    groups = pd.Series(["large"] * 20 + ["medium"] * 12 + ["small"] * 8, closes.columns)
    scores += 5 * (groups == "small")
    options = {"portfolio": "top:n=7,buffer=5,neutral=group", "groups": groups.to_dict(), "short": short}
    targets = run_policy(closes, scores, False, **options).targets
    for group, count, buffer in [("large", 4, 3), ("medium", 2, 2), ("small", 1, 1)]:
        members = groups.index[groups == group]
        for side in (1, -1)[: 1 + short]:
            held = [sorted(row.index[side * row > 0]) for _, row in targets[members].iterrows()]
            assert held == list(select_naively(scores[members], count, buffer, side))


def test_a_group_too_small_for_both_sides_gives_its_positions_to_the_others():
    closes, scores, _ = create_universe(0, 10, 10)
    groups = {name: "large" if index < 6 else name for index, name in enumerate(closes)}
    targets = run_policy(
        closes, scores, False, portfolio="top:n=3,neutral=group", groups=groups, short=True
    ).targets
    np.testing.assert_allclose(targets.iloc[:, :6].abs(), 1 / 6)
    assert not targets.iloc[:, 6:].any(axis=None)


def test_ties_between_groups_do_not_depend_on_the_order_of_assets_or_labels():
    closes, scores, groups = create_universe(0, 10, 12)
    expected = run_policy(closes, scores, False, portfolio="top:n=4,neutral=group", groups=groups).targets
    renamed = {name: str(9 - int(group[-1])) for name, group in groups.items()}
    targets = run_policy(
        closes.iloc[:, ::-1], scores, False, portfolio="top:n=4,neutral=group", groups=renamed
    ).targets
    pd.testing.assert_frame_equal(targets[expected.columns], expected)


@pytest.mark.parametrize(
    ("settings", "message"), [({"buffer": -1}, "buffer is -1"), ({"neutral": "dollar"}, "group")]
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(sp.InputError, match=message):
        sp.Top(**settings)

"""A portfolio's holdings, attribution, risk and signals, each beside a naive restatement."""

import re
from html import escape

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.pipeline import batch
from tests.execution.universes import create_messy_universe

NAMES = ["<b>A</b>", "=B", *(f"S{index}X" for index in range(18))]
GROUPS = {name: ["<i>oil</i>", "banks"][index % 2] for index, name in enumerate(NAMES)}
DATES = pd.bdate_range("2019-01-01", periods=520)
RANDOM = np.random.default_rng(0)
SIGNALS = {name: pd.DataFrame(RANDOM.normal(size=(520, 20)), DATES, NAMES) for name in ("real", "noise")}
RETURNS = 0.002 * SIGNALS["real"].shift(fill_value=0) + RANDOM.normal(0, 0.01, (520, 20))
PRICES = 100 * (1 + RETURNS).cumprod()


def run_comparison(**options):
    options = {
        "portfolio": "top:n=4",
        "short": True,
        "groups": GROUPS,
        "fee_bps": 0,
        "start": DATES[20],
    } | options
    return sp.compare(PRICES, sp.SignalExperts(SIGNALS), "blend", **options)


@pytest.fixture(scope="module")
def result():
    return run_comparison(benchmark=PRICES.mean(axis=1))


def test_holdings_and_changes(result):
    previous, latest = (row for _, row in result.targets().tail(2).iterrows())
    drifted = previous * (1 + RETURNS.iloc[-1]) / (1 + previous @ RETURNS.iloc[-1])
    holdings = result.current_holdings()
    assert holdings["weight"].to_dict() == pytest.approx(drifted[drifted != 0].to_dict())
    assert holdings["group"].to_dict().items() <= GROUPS.items()
    assert (
        result.last_changes()["target_change"].to_dict() == (latest - previous)[latest != previous].to_dict()
    )


def test_attribution_by_asset_group_and_side(result):
    weights = result.targets().shift()
    gains = (weights * RETURNS).loc[weights.index] / result.market.years.span
    expected = {
        "asset": gains.sum(),
        "group": gains.sum().groupby(GROUPS).sum(),
        "side": pd.Series({"long": gains[weights > 0].sum().sum(), "short": gains[weights < 0].sum().sum()}),
    }
    for by, parts in expected.items():
        assert result.attribution(by=by)["return"].to_dict() == pytest.approx(
            parts.to_dict() | {"(costs and interest)": 0}
        )
    np.testing.assert_allclose(result.group_exposures(), weights.T.groupby(GROUPS).sum().T[1:], atol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_without_costs_the_assets_explain_every_return(seed):
    prices, _ = create_messy_universe(seed, asset_count=5)
    result = sp.compare(prices, rules="majority", portfolio="top:n=2", short=True, fee_bps=0, rebalance=2)
    assert result.attribution().loc["(costs and interest)", "return"] == pytest.approx(0, abs=1e-9)


def test_the_real_signal_gets_the_credit(result):
    parts = result.attribution(by="signal")["return"]
    assert parts.sum() == pytest.approx(result.returns().sum() / result.market.years.span)
    assert parts["real"] > 0.7 * parts.sum() > 5 * abs(parts["noise"])


def test_rank_correlations_and_quantiles(result, monkeypatch):
    signal = SIGNALS["real"][20:]
    for horizon in (1, 5):
        moves = PRICES.pct_change(horizon).shift(-horizon)[20:]
        correlations = signal.rank(axis=1).corrwith(moves.rank(axis=1), axis=1)
        assert result.rank_correlations().loc["real", horizon] == pytest.approx(correlations.mean(), abs=1e-6)
        if horizon == 1:
            by_year = correlations.groupby(signal.index.year).mean()
            np.testing.assert_allclose(result.rank_correlations(by="year").loc["real"], by_year, atol=1e-6)
            excess = moves[signal.rank(axis=1) > 16].mean(axis=1) - moves.mean(axis=1)
            assert result.signal_returns().loc["real", 5] == pytest.approx(
                excess.mean() * 500 / result.market.years.span
            )
    monkeypatch.setattr(batch, "_MAX_ASSET_BALLOTS", 2 * 13)
    pd.testing.assert_frame_equal(run_comparison().rank_correlations(), result.rank_correlations())


def test_predicted_risk_is_near_the_realised_and_uses_no_later_bar(result):
    risk = result.risk()
    assert risk["predicted_volatility"].mean() == pytest.approx(risk["realised_volatility"].mean(), rel=0.15)
    earlier = run_comparison(end=DATES[300]).risk()["predicted_volatility"]
    np.testing.assert_allclose(earlier, risk["predicted_volatility"][: len(earlier)])


def test_the_page_answers_each_question_and_keeps_names_as_text(result, tmp_path):
    page = result.save(tmp_path).read_text()
    expected = [
        "What it holds now",
        "Where the return came from",
        "Predicted and realised risk",
        "Does each signal still work?",
    ]
    assert set(expected) < set(re.findall("<h2>(.*?)</h2>", page))
    assert page.index("blend against benchmark") < page.index("Information ratio") < page.index("<h2>Wealth")
    assert escape("<i>oil</i>") in page and "<i>oil" not in page and "<b>A" not in page
    assert "'=B" in pd.read_csv(tmp_path / "attribution.csv")["asset"].tolist()


@pytest.mark.parametrize("bar_count", [2, 30])
def test_a_report_on_given_targets_with_few_undated_bars(bar_count, tmp_path):
    prices = PRICES[:bar_count].reset_index(drop=True)
    assert "in cash" in sp.backtest_targets(prices, prices * 0).save(tmp_path).read_text()

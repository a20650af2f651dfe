import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.edges import TRAINING, edge_market, edge_stocks, wander
from tests.markets import random_walk

RULE = "expected-return"


def run_backtest(prices, signals, rules=RULE, options=None, **settings):
    experts = sp.SignalExperts(signals, **options or {})
    return sp.compare(prices, experts, rules, start=prices.index[TRAINING], engine="fast", **settings)


def create_market(edge, seed=0):
    moves = 0.01 * (edge + np.random.default_rng(seed).standard_normal(len(edge)))
    return pd.DataFrame(
        {"close": np.r_[1, np.cumprod(1 + moves)[:-1]]}, pd.bdate_range("2000", periods=len(edge))
    )


@pytest.mark.parametrize("kind", ["slow", "copies", "crash", "bend", "sparse"])
def test_it_earns_more_than_holding_and_than_guessing_right(kind):
    tables = [
        run_backtest(*edge_market(kind, seed), [RULE, "adaptive"], short=True).table
        for seed in range(200, 203)
    ]
    sharpe = sum(table["sharpe"] for table in tables)
    assert sharpe[RULE] > sharpe[["adaptive", "buy-and-hold"]].max()


def test_it_shows_each_experts_weight_and_sign():
    prices, signals = edge_market("sparse", 200)
    experts = run_backtest(prices, signals.assign(s0=-signals["s0"])).experts()
    assert experts["weight"].idxmax() == "s0" and experts.loc["s0", "sign"] == -1


def test_the_columns_order_and_scale_change_nothing():
    prices, signals = edge_market("copies", 200, 1000)
    pd.testing.assert_frame_equal(
        run_backtest(prices, signals).scores, run_backtest(prices, 1e9 * signals.iloc[:, ::-1] ** 3).scores
    )


def test_costs_reduce_its_orders():
    orders = [
        run_backtest(*edge_market("slow", 200), fee_bps=fee).table.loc[RULE, "orders"] for fee in (0, 5, 50)
    ]
    assert orders[0] > 1.5 * orders[1] > 2 * orders[2]


def test_a_known_sign_is_trusted_at_once_and_overturned_in_time():
    signals = pd.DataFrame(
        wander(np.random.default_rng(1), 4000, 1, 0.5), pd.bdate_range("2000", periods=4000)
    )
    experts = sp.SignalExperts(signals, direction=1)
    signs = sp.compare(create_market(-0.15 * signals[0].to_numpy()), experts, RULE, engine="fast").weights(
        signed=True
    )
    assert signs.iloc[[10, -1], 0].tolist() == [1, -1]


def test_it_follows_a_signal_that_stops_and_one_that_starts():
    x = wander(np.random.default_rng(2), 8000, 5, 0.5)
    prices = create_market(0.2 * np.append(x[:4000, 0], x[4000:, 1]))
    weights = run_backtest(prices, pd.DataFrame(x, prices.index)).weights()
    assert weights.iloc[3400].idxmax() == "0" and weights.iloc[-1]["1"] > 1.5 * weights.iloc[-1]["0"]


def test_probabilities_need_no_option():
    x = wander(np.random.default_rng(3), 4000, 1, 0.5)[:, 0]
    prices = create_market(0.2 * x)
    model = pd.DataFrame({"p": 1 / (1 + np.exp(-0.32 * x))}, prices.index)
    ranked, at_face_value = (
        run_backtest(prices, model, options={"face_value": flag}).table.loc[RULE, "sharpe"]
        for flag in (False, True)
    )
    assert ranked > 0.95 * at_face_value > 1


def test_pooling_finds_what_one_stock_cannot_show():
    closes, signals = edge_stocks(200, 1000)
    experts = {name: sp.SignalExperts(frame) for name, frame in signals.items()}
    result = sp.compare(
        closes,
        experts,
        [RULE, f"{RULE}:pooled=false"],
        portfolio="top:n=12",
        short=True,
        start=closes.index[TRAINING],
    )
    assert result.table["sharpe"].iloc[0] > result.table["sharpe"].iloc[1] + 0.5
    assert result.quantile_returns()["excess_return"].iloc[[0, -1]].diff().iloc[-1] > 0


@pytest.mark.parametrize("fill", ["open", "close"])
def test_no_assets_move_reaches_anothers_score_early(fill):
    prices = {name: random_walk(120, seed) for seed, name in enumerate("ab")}
    scores = sp.compare(prices, rules=RULE, fill=fill).scores[RULE, "a"]
    prices["b"].iloc[80:, :4] *= 1.05
    changed = sp.compare(prices, rules=RULE, fill=fill).scores[RULE, "a"]
    assert np.flatnonzero(scores != changed)[0] in (80, 81)


def test_following_only_the_drift_gets_a_note():
    prices = create_market(np.full(1500, 0.3))
    result = sp.compare(prices, rules="adaptive", engine="fast")
    assert any("only followed the drift" in note for note in result.notes)


@pytest.mark.parametrize("options", [None, {"direction": 1}])
def test_a_constant_column_changes_no_score(options):
    prices, signals = edge_market("slow", 200, 800)
    pd.testing.assert_frame_equal(
        run_backtest(prices, signals.assign(constant=1.0), options=options).scores,
        run_backtest(prices, signals, options=options).scores,
    )


def test_it_passes_the_audit():
    assert sp.audit(RULE, sp.sample_prices()[:400], probes=5).passed

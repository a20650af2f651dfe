import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.markets import random_walk

ENGINES = ["fast", "backtrader"]
DAYS = pd.date_range("2020-01-01", periods=4)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_ruined_account_stops_and_says_so(engine, tmp_path):
    prices = pd.DataFrame({"close": [10.0, 25, 5, 1]}, DAYS)
    result = sp.backtest_targets(prices, pd.Series(-1.0, DAYS), engine=engine)
    assert result.wealth["targets"].tolist() == [1, 0, 0, 0]
    assert result.table["ruined"].tolist() == [True, False]
    assert "targets was ruined on 2020-01-02" in " ".join(result.notes)
    assert "ruined" in result.save(tmp_path).read_text()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_delisted_holding_is_paid_out_and_listed(engine):
    prices = {"gone": random_walk(10), "stays": random_walk(60, 1)}
    targets = pd.DataFrame({"gone": [1.0, 0], "stays": [0, 1.0]}, prices["stays"].index[[0, 40]])
    result = sp.backtest_targets(prices, targets, fee_bps=0, fill="close", engine=engine)
    gone, stays = (bars["close"] for bars in prices.values())
    assert result.wealth["targets"].iloc[-1] == pytest.approx(
        gone.iloc[-1] / gone.iloc[0] * stays.iloc[-1] / stays.iloc[40]
    )
    assert result.paid_out.iloc[0].tolist() == ["targets", "gone", stays.index[29]]


def test_cash_earns_its_rate_and_has_no_sharpe_ratio():
    result = sp.backtest_targets(prices := random_walk(300), pd.Series(0.0, prices.index), cash_rate=0.05)
    row, days = result.table.loc["targets"], np.diff(prices.index).astype("m8[D]").astype(int)
    assert (row["wealth_ratio"], row["sharpe"]) == (pytest.approx((1 + 0.05 * days / 365).prod()), 0)


def test_fractional_positions_equal_their_targets():
    prices, positions = random_walk(100), np.random.default_rng(0).uniform(-1, 2, (100, 3))
    table = sp.backtest_positions(prices, positions, cash_rate=0.02)
    alone = sp.backtest_targets(prices, positions[:, 1], cash_rate=0.02).table.loc["targets"]
    np.testing.assert_allclose(table.iloc[1], alone[table.columns].astype(float))


def test_targets_come_from_a_file_in_any_case_and_between_bars(tmp_path):
    prices = {"AA": random_walk(30), "BB": random_walk(30, 1)}
    (tmp_path / "t.csv").write_text("Date;bb;aa\n06.01.2001;0,25;50%\n20.01.2001;;0\n")
    clean = pd.DataFrame({"AA": [0.5, 0], "BB": [0.25, np.nan]}, pd.to_datetime(["2001-01-08", "2001-01-22"]))
    pd.testing.assert_frame_equal(
        *(sp.backtest_targets(prices, given).wealth for given in (tmp_path / "t.csv", clean))
    )


def test_targets_that_know_the_future_get_no_verdict():
    prices = random_walk(500)
    verdict = sp.backtest_targets(prices, np.sign(prices["close"].diff().shift(-1))).verdict
    assert verdict.p_value is None and "knows the next move" in verdict.sentence


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cash_rate": 3}, "0.03 for 3%"),
        ({"borrow_bps": 50}, "set short"),
        ({"sizing": "scaled:volatility=15"}, "0.15 for 15%"),
        ({"sizing": "scald"}, "did you mean 'scaled'"),
        ({"portfolio": "top:n=3"}, "lower n or give more assets"),
        ({"rebalance": "month"}, "did you mean 'monthly'"),
        ({"rebalance": 0}, "whole number"),
        ({"short": "yes"}, "true or false"),
        ({"rebalnce": "monthly"}, "did you mean 'rebalance'"),
        ({"min_trade": 5}, "from 0 to 0.5"),
        ({"fee_bps": {"*": -1}}, "fee_bps for . is -1"),
        ({"fee_bps": {"price": 1}}, "did you mean 'prices'"),
        (
            {"eligible": pd.DataFrame({"ticker": ["X"], "start": ["2001-01-01"], "end": [None]})},
            "same tickers",
        ),
        ({"groups": {"X": "energy"}}, "same tickers"),
        ({"cash_rate": pd.Series(0.05, pd.date_range("1990-01-01", periods=300))}, "extend the rates"),
    ],
)
def test_bad_combinations_name_the_fix(settings, message):
    with pytest.raises(sp.InputError, match=message):
        sp.compare(random_walk(50), **settings)


def test_the_ten_strongest_industries(shared):
    signals = pd.read_parquet(shared / "data/industries_signals.parquet")
    ranks = signals.pivot(index="date", columns="ticker", values="return_12").rank(
        axis=1, ascending=False, method="first"
    )
    result = sp.backtest_targets(shared / "data/industries_prices.csv", (ranks <= 10) / 10, start="1975")
    assert round(result.table.loc["targets", "sharpe"], 2) == 0.71


def test_the_advice_on_rates_in_per_cent_works(cli, tmp_path):
    (path := tmp_path / "rates.csv").write_text("observation_date,TB3MS\n1998-01-01,3.0\n1998-02-01,3.0\n")
    command = ["compare", "--start=2018", "--engine=fast", "--format=csv", "--cash-rate"]
    assert "--read rates.percent=true" in cli(*command, path).err
    assert cli(*command, path, "--read", "rates.percent=true").out == cli(*command, "3%").out

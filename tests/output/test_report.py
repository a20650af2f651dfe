import json
import re
from html import escape

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.output.figures import downsample_curves
from sp_strategy.output.tables import format_json
from tests.markets import planted_market, random_walk

NAMES = ["<script>alert(1)</script>", "=1+1", r"$\broken{$", "_{{ 7 * 7 }}"]


@pytest.fixture(scope="module")
def result():
    prices, signals = planted_market(400)
    experts = sp.SignalExperts(signals.iloc[:, :4].set_axis(NAMES, axis=1))
    return sp.compare(prices, experts, ["majority", "adaptive"], slippage_bps=3, engine="fast")


@pytest.fixture(scope="module")
def output_directory(result, tmp_path_factory):
    return result.save(tmp_path_factory.mktemp("report") / "new").parent


def test_the_page_holds_everything_and_needs_nothing_else(result, output_directory):
    page = (output_directory / "report.html").read_text()
    tables = {f"{name}.csv" for name in ("results", "wealth", "positions", "weights", "experts", "orders")}
    assert {path.name for path in output_directory.glob("[!.]*")} == {
        "report.html",
        "wealth.png",
        "drawdown.png",
        *tables,
    }
    assert result.verdict.sentence in page
    assert result.as_dict()["settings"]["fingerprint"]["signals"] in page
    headings = re.findall("<h2>(.*?)</h2>", page)
    assert headings[:4] == ["Wealth", "Wealth relative to buy-and-hold", "Drawdown", "Price and position"]
    assert {"Returns by month", "Rolling Sharpe ratio", "Costs and trades", "Which signals matter"} < set(
        headings
    )
    assert re.findall(r'(?:src|srcset|href)="(.*?)"', page) == ["data:,"]


def test_names_stay_text(result, output_directory):
    page = (output_directory / "report.html").read_text()
    assert "<script" not in page + result._repr_html_()
    assert all(escape(name) in page for name in NAMES)
    assert "'=1+1" in pd.read_csv(output_directory / "weights.csv").columns
    assert "'=1+1" in pd.read_csv(output_directory / "experts.csv")["expert"].tolist()


def test_the_hindsight_row_is_labelled_everywhere(result, output_directory):
    label = "best-expert (uses future)"
    assert pd.read_csv(output_directory / "results.csv")["uses_future"].tolist() == [
        False,
        False,
        True,
        False,
    ]
    assert all(label in pd.read_csv(output_directory / f"{name}.csv") for name in ("wealth", "positions"))
    assert label in [text.get_text() for text in result.plot().legends[0].get_texts()]
    for page in ((output_directory / "report.html").read_text(), result._repr_html_()):
        assert "best-expert <mark>uses future</mark>" in page


def test_a_simulation_is_labelled_in_every_file(tmp_path):
    sp.compare(random_walk(5), sp.SimulatedExperts(n_experts=3), "majority", engine="fast").save(tmp_path)
    assert "SIMULATION" in (tmp_path / "report.html").read_text()
    for name in ("results", "experts", "orders"):
        assert pd.read_csv(tmp_path / f"{name}.csv")["uses_future"].iloc[0]
    for name in ("wealth", "positions", "weights"):
        assert pd.read_csv(tmp_path / f"{name}.csv").columns[1].endswith("(uses future)")


def test_orders_replay_to_the_wealth_ratio(result):
    orders, prices = result.orders("majority"), result.market.assets.sources["prices"]
    assert len(orders) == result.table.loc["majority", "orders"]
    np.testing.assert_allclose(orders["price"], prices.loc[orders["filled"], "open"], rtol=3.1e-4)
    wealth = np.where(
        orders["side"] == "buy", 1 / (orders["price"] * 1.0002), orders["price"] * 0.9998
    ).prod()
    wealth *= prices["close"].iloc[-1] if len(orders) % 2 else 1
    assert wealth == pytest.approx(result.table.loc["majority", "wealth_ratio"])


def test_returns_are_by_local_day_and_compound_to_the_wealth_ratio():
    hours = pd.date_range("2021-03-10", periods=240, freq="h", tz="America/New_York")
    result = sp.compare(random_walk(240, index=hours), rules="majority", engine="fast")
    returns = result.returns()
    assert returns.index.tolist() == pd.date_range("2021-03-10", "2021-03-20").tolist()
    assert (1 + returns).prod() == pytest.approx(result.table.loc["majority", "wealth_ratio"])
    with pytest.raises(sp.InputError, match="did you mean 'buy-and-hold'"):
        result.returns("buy-and-hodl")


def test_the_fingerprint_follows_the_data():
    def settings(prices):
        return json.loads(format_json(sp.compare(prices, rules="majority", engine="fast").as_dict()))[
            "settings"
        ]

    prices = random_walk(80)
    assert settings(prices) == settings(prices.copy())
    changed = prices.assign(volume=prices["volume"] + (np.arange(80) == 40))
    assert settings(prices)["fingerprint"] != settings(changed)["fingerprint"]


def test_downsampling_keeps_the_ends_and_extremes():
    curves = pd.DataFrame(np.random.default_rng(0).normal(size=(100_000, 2)).cumsum(axis=0))
    sampled = downsample_curves(curves)
    assert len(sampled) <= 2002 and sampled.index[[0, -1]].tolist() == [0, 99_999]
    pd.testing.assert_frame_equal(sampled.agg(["min", "max"]), curves.agg(["min", "max"]))
    pd.testing.assert_frame_equal(downsample_curves(curves.head(300)), curves.head(300))

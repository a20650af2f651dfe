"""The orders that `signal` gives for an account."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.markets import random_walk

STOCKS = {name: random_walk(120, seed) for seed, name in enumerate(["AAA", "BBB", "CCC", "DDD"])}
CLOSES = pd.DataFrame({name: prices["close"] for name, prices in STOCKS.items()})
DATES = CLOSES.index
LAST = DATES[-1]
FIRST_OF_MAY = pd.Timestamp("2001-05-01")


def run_signal(prices, vote=1, dates=DATES, **options):
    """Return the signal at the last of `dates` of one expert who always casts `vote`."""
    experts = sp.SignalExperts(pd.DataFrame({"vote": vote}, dates), face_value=True)
    return sp.signal(prices, experts, "majority", **{"as_of": dates[-1], **options})


def get_quantities(result):
    orders = result.orders
    return orders["shares"].where(orders["side"] == "buy", -orders["shares"])


def get_weights_after(result, cash, holdings=None):
    prices = result.targets["price"]
    held = pd.Series(holdings, prices.index, float).fillna(0)
    return held.add(get_quantities(result), fill_value=0) * prices / (cash + held @ prices)


def has_note(result, text):
    return any(text in note for note in result.notes)


@pytest.mark.parametrize("factor", [100, 0.01, 3])
@pytest.mark.parametrize("holdings", [{"AAA": 100}, {}])
def test_a_bad_tick_stops_the_run(factor, holdings):
    closes = CLOSES.copy()
    closes.iloc[-1, 0] *= factor
    with pytest.raises(sp.InputError, match=f"AAA's close on {LAST.date()}.*--allow-price-jumps"):
        run_signal(closes, holdings=holdings, cash=1000)
    assert has_note(run_signal(closes, holdings=holdings, cash=1000, allow_price_jumps=True), "far from")


def test_a_bad_tick_in_the_traded_close_stops_the_run_and_a_split_does_not():
    bars = pd.DataFrame({"Close": CLOSES["AAA"], "Adj Close": CLOSES["AAA"]})
    is_last = np.arange(len(bars)) == len(bars) - 1
    with pytest.raises(sp.InputError, match="far from the bars before it"):
        run_signal({"AAA": bars.assign(Close=bars["Close"] * np.where(is_last, 100, 1))}, cash=1e5)
    assert len(
        run_signal({"AAA": bars.assign(Close=bars["Close"] * np.where(is_last, 1, 4))}, cash=1e5).orders
    )


@pytest.mark.parametrize(
    ("vote", "options"),
    [
        (1, {"holdings": {"BTC": 0.8}, "cash": -5}),
        (1, {"holdings": {"BTC": 0.8}, "cash": 1000, "sizing": "all-in:leverage=0.95"}),
        (0, {"holdings": {"BTC": -0.5}, "cash": 49_900, "short": True}),
    ],
)
def test_a_fractional_holding_on_target_gets_no_order(vote, options):
    closes = pd.DataFrame({"close": 50_000 + 100.0 * (np.arange(120) % 3 - 2)}, DATES)
    assert run_signal({"BTC": closes}, vote, **options).orders.empty


def test_orders_are_sized_at_the_traded_close():
    bars = pd.DataFrame({"Close": [100.0, 101.0] * 60, "Adj Close": [50.0, 50.5] * 60}, DATES)
    orders = run_signal({"AAA": bars}, cash=10_000).orders
    assert orders[["shares", "price"]].to_numpy().tolist() == [[98, 101]]


def create_long_prices(currencies, factors):
    rows = (
        (CLOSES[["AAA", "BBB"]] * factors)
        .stack()
        .rename("close")
        .rename_axis(["date", "ticker"])
        .reset_index()
    )
    return rows.assign(currency=rows["ticker"].map(dict(zip(["AAA", "BBB"], currencies, strict=True))))


def test_pence_are_converted_and_other_currencies_are_refused():
    account = {"holdings": {"AAA": 100, "BBB": 400}, "cash": 0}
    expected = run_signal(CLOSES[["AAA", "BBB"]], **account).orders
    orders = run_signal(create_long_prices(["GBP", "GBp"], [1, 100]), **account).orders
    pd.testing.assert_frame_equal(orders, expected)
    with pytest.raises(sp.InputError, match=r"mix currencies \(BBB in EUR, AAA in USD\)"):
        run_signal(create_long_prices(["USD", "EUR"], [1, 1]), **account)


def test_a_new_account_gets_equal_weights_whatever_grew_most():
    closes = CLOSES * np.exp(np.outer(np.linspace(0, 1, len(DATES)), [4, 0.3, 0.3, 0.3]))
    assert get_weights_after(run_signal(closes, cash=1e7), 1e7).tolist() == pytest.approx(
        [0.25] * 4, abs=1e-3
    )


def test_a_missed_sale_is_given_again():
    options = {"sizing": "scaled:volatility=0.02", "rebalance": "monthly", "holdings": {"AAA": 1000}}
    sales = [
        get_quantities(run_signal({"AAA": STOCKS["AAA"]}, as_of=day, **options)).item()
        for day in ("2001-05-01", "2001-05-02")
    ]
    assert sales[0] < -800 and sales[1] == pytest.approx(sales[0], abs=2)


@pytest.mark.parametrize("cash", [10_000, -3_000])
@pytest.mark.parametrize("as_of", [FIRST_OF_MAY, LAST])
def test_a_deposit_or_an_overdraft_is_traded_away(cash, as_of):
    holdings = dict.fromkeys(STOCKS, 25)
    result = run_signal(
        STOCKS, rebalance="monthly", holdings=holdings, cash=cash, as_of=as_of, fractional=True
    )
    np.testing.assert_allclose(
        get_weights_after(result, cash, holdings), result.targets["drifted_target"], atol=1e-3
    )


@pytest.mark.parametrize(
    ("fill", "starting_cash", "options"),
    [("open", 1e7, {}), ("close", 5e3, {}), ("open", 1e7, {"vote": 0, "short": True})],
)
def test_an_account_that_follows_gets_no_orders_between_decisions(fill, starting_cash, options):
    held = pd.Series(0.0, list(STOCKS))
    cash = starting_cash
    order_days = []
    for row in range(DATES.get_loc(FIRST_OF_MAY) - 3, len(DATES) - 1, 1)[:28]:
        result = run_signal(
            STOCKS, rebalance="monthly", fill=fill, holdings=held, cash=cash, as_of=DATES[row], **options
        )
        for name, quantity in get_quantities(result).items():
            price = STOCKS[name][fill].iloc[row + (fill == "open")]
            held[name] += quantity
            cash -= quantity * price + 2e-4 * abs(quantity) * price
            order_days.append(f"{DATES[row]:%m-%d}")
    assert "04-26" in order_days and set(order_days) <= {"04-26", "05-01", "06-01"}


def test_an_asset_on_holiday_at_a_decision_is_traded_on_its_next_bar():
    closes = CLOSES[["AAA", "BBB"]].copy()
    closes.loc[FIRST_OF_MAY, "BBB"] = np.nan
    options = {"rebalance": "monthly", "holdings": {"AAA": 100, "BBB": 900}}
    on_holiday = run_signal(closes, as_of=FIRST_OF_MAY, **options)
    assert on_holiday.orders.empty and has_note(on_holiday, "BBB (2001-04-30)")
    weights = get_weights_after(run_signal(closes, as_of="2001-05-02", **options), 0, options["holdings"])
    assert weights.tolist() == pytest.approx([0.5, 0.5], abs=0.01)


def test_a_target_below_one_share_is_named():
    assert has_note(run_signal(CLOSES * [1, 1, 1, 300], cash=10_000), "one share of DDD; set fractional")


def test_share_classes_match_however_they_are_spelt():
    expected = run_signal(CLOSES, holdings={"AAA": 100}).orders["shares"]
    orders = run_signal(CLOSES.rename(columns={"AAA": "AAA-B"}), holdings={"AAA.B": 100}).orders
    assert orders["shares"].tolist() == expected.tolist()


@pytest.mark.parametrize("vote", [0, 1])
def test_an_unnamed_asset_with_unmatched_holdings_is_refused(vote):
    with pytest.raises(sp.InputError, match=r"name the asset by its ticker, with a file such as SPY\.csv"):
        run_signal(STOCKS["AAA"], vote, holdings={"SPY": 100}, cash=1000)
    assert has_note(run_signal({"QQQ": STOCKS["AAA"]}, vote, holdings={"SPY": 100}, cash=1000), "Left alone")


@pytest.mark.parametrize("ticker", ["AAA.L", "NYSE:AAA", "AAA US Equity"])
def test_an_asset_that_may_be_held_under_another_spelling_is_not_bought(ticker):
    with pytest.raises(sp.InputError, match="spell them alike"):
        run_signal(CLOSES, holdings={ticker: 100}, cash=1000)


@pytest.mark.parametrize("missed_bars", [1, 4, 10, 40])
def test_one_holding_whose_prices_ended_is_named_and_left(missed_bars):
    stocks = STOCKS | {"BBB": STOCKS["BBB"][:-missed_bars]}
    result = run_signal(stocks, holdings={"BBB": 10}, cash=10_000)
    assert sorted(result.orders.index) == ["AAA", "CCC", "DDD"]
    assert 7000 < result.orders["value"].sum() <= 10_000
    assert has_note(result, f"BBB ({DATES[-1 - missed_bars].date()})")


def test_buys_that_wait_for_a_delisted_holding_are_not_ordered_daily():
    stocks = STOCKS | {"BBB": STOCKS["BBB"][:"2001-04-19"]}
    options = {"rebalance": "monthly", "fill": "close"}
    held = pd.Series(0.0, list(STOCKS))
    cash = 1e6
    order_days = set()
    for day in DATES[DATES.slice_indexer("2001-04-19", "2001-05-22")]:
        result = run_signal(stocks, holdings=held, cash=cash, as_of=day, **options)
        held = held.add(get_quantities(result), fill_value=0)
        cash -= get_quantities(result) @ result.orders["price"] + 2e-4 * result.orders["value"].sum()
        order_days |= {f"{day:%m-%d}" for _ in result.orders.index}
        assert cash >= 0
    assert "04-19" in order_days and order_days <= {"04-19", "05-01", "05-17"}


def test_many_stale_holdings_are_refused():
    stocks = STOCKS | {name: STOCKS[name][:-4] for name in ("BBB", "CCC")}
    with pytest.raises(sp.InputError, match=r"end for BBB on .*, CCC on"):
        run_signal(stocks, holdings={"BBB": 1}, cash=1000)


def test_a_stock_that_left_the_index_is_sold_although_its_signals_ended():
    members = pd.DataFrame({"ticker": list(STOCKS), "start": DATES[0], "end": [DATES[-2], None, None, None]})
    votes = pd.DataFrame(1.0, DATES, list(STOCKS))
    votes.iloc[-1, 0] = np.nan
    options = {"holdings": {"AAA": 100}, "as_of": LAST}
    experts = sp.SignalExperts(votes, face_value=True)
    assert get_quantities(sp.signal(STOCKS, experts, "majority", eligible=members, **options))["AAA"] == -100
    with pytest.raises(sp.InputError, match=r"lacks signals .*\(for AAA\)"):
        sp.signal(STOCKS, experts, "majority", **options)


def test_every_csv_has_the_date_and_old_targets_get_a_note():
    result = sp.signal(CLOSES, rules="majority")
    assert has_note(result, "out of date")
    for answer in (result.answer, run_signal(CLOSES, cash=1e4).answer, run_signal(STOCKS["AAA"]).answer):
        assert set(answer["date"]) == {str(LAST.date())}


ALL_HOURS = pd.date_range("2021-03-01", "2021-03-12 15:55", freq="5min")
SESSIONS = ALL_HOURS[ALL_HOURS.indexer_between_time("09:30", "15:55")]
SESSIONS = SESSIONS[SESSIONS.day_of_week < 5]


@pytest.mark.parametrize(
    ("times", "as_of", "is_fresh"),
    [
        (ALL_HOURS, "2021-03-12", True),
        (ALL_HOURS, "2021-03-12 16:10", True),
        (ALL_HOURS, "2021-03-12 18:00", False),
        (ALL_HOURS, "2021-03-15", False),
        (SESSIONS, "2021-03-15 09:00", True),
        (SESSIONS, "2021-03-15 14:00", False),
    ],
)
def test_intraday_prices_must_be_fresh_for_their_bar_size(times, as_of, is_fresh):
    prices = {"BTC": pd.DataFrame({"close": 100.0 + np.arange(len(times)) % 2}, times)}
    if is_fresh:
        assert len(run_signal(prices, dates=times, cash=1000, as_of=as_of).orders) == 1
    else:
        with pytest.raises(sp.InputError, match="too old"):
            run_signal(prices, dates=times, cash=1000, as_of=as_of)


@pytest.mark.parametrize("end", [None, DATES[110]])
def test_rows_after_as_of_change_nothing(end):
    options = {"portfolio": "top:n=1", "cash": 10_000, "as_of": DATES[80]}
    expected = sp.signal(CLOSES[:81], **options).orders
    closes = CLOSES.copy()
    closes.loc[DATES[100], expected.index[0]] *= 10
    pd.testing.assert_frame_equal(sp.signal(closes, end=end, **options).orders, expected)


def test_a_stock_listed_since_the_last_decision_waits():
    result = run_signal(STOCKS | {"NEW": STOCKS["AAA"][-5:]}, rebalance="monthly", cash=1e5)
    assert sorted(result.orders.index) == list(STOCKS)


def test_the_users_own_targets_give_orders(cli, tmp_path):
    targets = pd.DataFrame({"AAA": [1.0, 0.6], "BBB": [0.0, -0.3]}, DATES[[10, -1]])
    result = sp.signal(CLOSES, targets=targets, cash=1e7, as_of=LAST)
    assert get_weights_after(result, 1e7).tolist() == pytest.approx([0.6, -0.3, 0, 0], abs=1e-3)
    assert "targets holds 2 of 4" in str(result) and result.table.index.tolist() == ["targets"]
    CLOSES.to_csv(tmp_path / "prices.csv")
    targets.to_csv(tmp_path / "targets.csv")
    arguments = ["signal", tmp_path / "prices.csv", "--targets", tmp_path / "targets.csv", "--cash", 1e7]
    output = cli(*arguments, "--as-of", DATES[-2].date(), "--format", "csv").out.splitlines()
    assert len(output) == 2 and output[1].startswith("AAA,buy,")
    assert cli(*arguments, "--as-of", LAST.date(), "--format", "json").status == 0
    assert "drop targets" in cli(*arguments, "--portfolio", "top:n=1").err


def test_constant_weights_are_targets():
    result = sp.signal(CLOSES, targets={"AAA": 0.6, "CCC": 0.4}, cash=1e7, as_of=LAST)
    assert get_weights_after(result, 1e7).tolist() == pytest.approx([0.6, 0, 0.4, 0], abs=1e-3)


@dataclass
class WithinBand(sp.Portfolio):
    """Trades each asset to the nearer end of 10% to 20%, and leaves it alone in between."""

    uses_holdings = True
    sizes_targets = True

    def allocate(self, block):
        weights = np.clip(block.state.weights, 0.1, 0.2)
        return np.where(weights == block.state.weights, np.nan, weights)[None][: len(block.sides)]


@pytest.mark.parametrize(("as_of", "tolerance"), [(FIRST_OF_MAY, 1e-3), ("2001-05-03", 0.01)])
def test_a_portfolio_that_reads_holdings_starts_from_the_users(as_of, tolerance):
    holdings = (pd.Series([15e4, 50e4, 0, 12e4], list(STOCKS)) / CLOSES.loc[as_of]).round()
    options = {"portfolio": WithinBand(), "rebalance": "monthly", "as_of": as_of}
    result = run_signal(CLOSES, holdings=holdings, cash=23e4, **options)
    assert sorted(result.orders.index) == ["BBB", "CCC"]
    weights = get_weights_after(result, 23e4, holdings)
    assert weights.tolist() == pytest.approx([0.15, 0.2, 0.1, 0.12], abs=tolerance)
    pd.testing.assert_frame_equal(result.backtest_targets, run_signal(CLOSES, **options).backtest_targets)


def test_an_account_that_follows_optimal_gets_no_orders_between_decisions():
    stocks = {
        name: prices * np.exp(np.linspace(0, 0.3, len(DATES)))[:, None] for name, prices in STOCKS.items()
    }
    options = {"portfolio": "optimal", "rebalance": "weekly", "fill": "close"}
    held = pd.Series([0.0, 0, 0, 3000], list(STOCKS))
    cash = 1e5
    order_days = []
    for day in DATES[-10:]:
        result = run_signal(stocks, holdings=held, cash=cash, as_of=day, **options)
        held = held.add(get_quantities(result), fill_value=0)
        cash -= get_quantities(result) @ result.orders["price"] + 2e-4 * result.orders["value"].sum()
        order_days += [day.day_name()] * len(result.orders)
    assert set(order_days) == {"Monday"} and cash >= 0

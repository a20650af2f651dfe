"""The real yfinance, with its one way to the network replaced by canned replies."""

import json
from types import SimpleNamespace

import pandas as pd
import pytest
import yfinance as yf
from yfinance.data import YfData
from yfinance.exceptions import YFRateLimitError

from sp_strategy import InputError, load_universe
from sp_strategy.inputs import download as downloads
from sp_strategy.inputs import yahoo
from sp_strategy.inputs.download import download
from sp_strategy.inputs.traded_prices import get_currency, get_traded_closes

OPENS = pd.date_range("2020-01-06 09:30", periods=5, tz="America/New_York")


class MockYahoo:
    def __init__(self):
        self.now = OPENS[-1] + pd.Timedelta(hours=2)
        self.factor = 0.5
        self.closes = [100.0, 102.0, 104.0, 106.0, 108.0]
        self.currency = "USD"
        self.events = {}
        self.errors = []
        self.delays = []
        self.requests = 0

    def get(self, url, params=None, timeout=None):
        self.requests += 1
        if self.errors:
            raise self.errors.pop()
        missing = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
        body = self.build_chart() if url.endswith("/SPY") else {"chart": {"result": None, "error": missing}}
        return SimpleNamespace(text=json.dumps(body), json=lambda: body, raise_for_status=lambda: None)

    def build_chart(self):
        times = [int(instant.timestamp()) for instant in OPENS]
        session = {"start": times[-1], "end": times[-1] + 23_400, "gmtoffset": -18_000, "timezone": "EST"}
        meta = {
            "exchangeTimezoneName": "America/New_York",
            "instrumentType": "ETF",
            "currency": self.currency,
            "validRanges": ["1d", "max"],
            "currentTradingPeriod": {name: dict(session) for name in ("pre", "regular", "post")},
        }
        indicators = {
            "quote": [dict.fromkeys(("open", "high", "low", "close", "volume"), self.closes)],
            "adjclose": [{"adjclose": [close and close * self.factor for close in self.closes]}],
        }
        result = {"meta": meta, "timestamp": times, "indicators": indicators, "events": self.events}
        return {"chart": {"result": [result], "error": None}}


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    server = MockYahoo()
    for method in ("get", "cache_get"):
        monkeypatch.setattr(YfData, method, staticmethod(server.get))
    monkeypatch.setattr(downloads, "_get_current_time", lambda: server.now)
    monkeypatch.setattr(yahoo, "time", SimpleNamespace(sleep=server.delays.append))
    monkeypatch.setenv("SP_STRATEGY_CACHE", str(tmp_path / "cache"))
    yf.set_tz_cache_location(str(tmp_path / "zones"))
    return server


def test_only_finished_bars_of_one_vintage(server):
    assert download("spy")["close"].tolist() == [50, 51, 52, 53]
    server.now += pd.Timedelta(hours=6)
    server.factor = 0.25
    assert download("SPY")["close"].tolist() == [25, 25.5, 26, 26.5, 27]


def test_the_cache_serves_ranges_and_offline(server):
    download("SPY")
    request_count = server.requests
    server.now += pd.Timedelta(days=9)
    assert list(download("SPY", "2020-01-07", "2020-01-08").index.day) == [7, 8]
    assert server.requests == request_count
    server.errors = [ConnectionError()] * 2
    assert "cached on 2020-01-10" in download("SPY").attrs["notes"][0]
    with pytest.raises(InputError, match="cannot reach"):
        download("SPY", refresh=True)


def test_a_damaged_cache_is_replaced(tmp_path):
    download("SPY")
    (tmp_path / "cache/v1/1d-SPY.parquet").write_text("damaged")
    assert len(download("SPY")) == 4


def test_a_rate_limit_is_retried(server):
    server.errors = [YFRateLimitError()] * 4
    with pytest.raises(InputError, match="limiting the rate"):
        download("SPY")
    assert server.delays == [1, 4, 16]
    server.errors = [YFRateLimitError()]
    assert len(download("SPY")) == 4
    assert yf.config.debug.hide_exceptions


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["NOPE"], "does not know"),
        (["SPY", "2021"], "no bars in the range"),
        (["../SPY"], "not a ticker"),
        (["SPY", "01/02/2020"], "give a date"),
    ],
)
def test_each_failure_has_its_message(arguments, message):
    with pytest.raises(InputError, match=message):
        download(*arguments)


def test_a_universe_of_tickers():
    universe = load_universe(tickers=["SPY", "NOPE"])
    assert (list(universe), list(universe.failed)) == (["SPY"], ["NOPE"])


def test_an_unfinished_week_is_left_out():
    with pytest.raises(InputError, match="no finished 1wk bars"):
        download("SPY", interval="1wk")


def test_intraday_bars_keep_their_times_through_the_cache(server):
    for _ in range(2):
        assert list(download("SPY", interval="1h").index) == list(OPENS)


def test_the_ticker_option(cli, tmp_path):
    def run_json(*arguments):
        result = cli(*arguments, "--ticker", "spy", "--format", "json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    pd.DataFrame({"tip": "buy"}, OPENS.tz_localize(None).normalize()).to_csv(tips := tmp_path / "tips.csv")
    options = "--signals", tips, "--face-value", "all"
    assert run_json("compare", *options, "--fee-bps", 0)["results"][-1]["wealth_ratio"] == pytest.approx(
        53 / 50
    )
    assert run_json("signal", *options)["date"] == "2020-01-09"
    unknown = cli("compare", "--ticker", "NOPE")
    assert (unknown.status, "does not know" in unknown.err) == (2, True)


def test_a_bar_that_closes_after_the_end_is_left_out(server):
    server.now += pd.Timedelta(days=9)
    with pytest.raises(InputError, match="no 1wk bar has closed by 2020-01-08"):
        download("SPY", end="2020-01-08", interval="1wk")
    assert list(download("SPY", end="2020-01-12", interval="1wk").index.day) == [6]
    assert list(download("SPY", end="2020-01-08 10:00", interval="1h").index.day) == [6, 7]


def test_odd_replies(server, monkeypatch):
    monkeypatch.setattr(yf.Ticker, "get_history_metadata", lambda self: None.missing)
    assert len(download("SPY")) == 4
    monkeypatch.setattr(server, "build_chart", lambda: {"chart": None})
    with pytest.raises(InputError, match="SPY: Yahoo Finance"):
        download("SPY", refresh=True)


def test_one_exhausted_retry_stops_a_universes_requests(server):
    download("SPY")
    server.now += pd.Timedelta(days=9)
    server.errors = [YFRateLimitError()] * 100
    universe = load_universe(tickers=["A", "B", "SPY", "C"])
    assert server.delays == [1, 4, 16]
    assert len(server.errors) == 96
    assert "cached on" in universe["SPY"].attrs["notes"][0]
    assert all("limiting the rate" in universe.failed[ticker] for ticker in "ABC")


def test_a_null_last_close_gets_a_note(server):
    server.closes[-1] = None
    server.now += pd.Timedelta(days=1)
    prices = download("SPY")
    assert len(prices) == 4
    assert "no close for SPY on 2020-01-10" in prices.attrs["notes"][0]


def test_the_currency_and_traded_closes_pass_through_the_cache(server):
    server.currency = "GBp"
    server.events = {"splits": {"0": {"date": int(OPENS[2].timestamp()), "numerator": 2, "denominator": 1}}}
    for _ in range(2):
        prices = download("SPY", end="2020-01-08")
        assert prices["close"].tolist() == [50, 51, 52]
        assert get_traded_closes(prices).tolist() == [2, 2.04, 1.04]
        assert get_currency(prices) == "GBP"


def test_an_unexpected_error_is_not_reported_as_yahoos(server, monkeypatch):
    monkeypatch.setattr(yf.Ticker, "history", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        download("SPY")

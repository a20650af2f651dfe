import numpy as np
import pandas as pd
import pytest

from sp_strategy import InputError
from sp_strategy.inputs.rates import load_rates

DAYS = pd.bdate_range("2020-01-01", periods=60)
MONTHS = pd.date_range("2020-01-31", periods=24, freq="ME")


@pytest.mark.parametrize(
    ("rates", "message", "options", "expected"),
    [
        (pd.Series(0.25, DAYS), "percent=true", {"percent": True}, 0.0025),
        (pd.Series(0.25, DAYS), "percent=false", {"percent": False}, 0.25),
        (pd.Series(np.tile([0.04, 0.05, 0.03], 20), DAYS), "percent=true", {"percent": True}, 0.0004),
        (pd.Series(0.03 / 252, DAYS), "rate_period=day", {"rate_period": "day"}, 0.03),
        (pd.Series(0.0001, DAYS), "rate_period=year", {"rate_period": "year"}, 0.0001),
        (pd.Series(0.0025, MONTHS), "rate_period=month", {"rate_period": "month"}, 0.03),
        (pd.DataFrame({"a": 0.01, "b": 0.02}, DAYS), "rate_column", {"rate_column": "b"}, 0.02),
    ],
)
def test_an_unclear_unit_or_column_needs_an_option(rates, message, options, expected):
    with pytest.raises(InputError, match=message):
        load_rates(rates)
    loaded = load_rates(rates, **options)
    assert loaded.iloc[0] == pytest.approx(expected)
    pd.testing.assert_series_equal(load_rates(loaded), loaded)
    pd.testing.assert_series_equal(load_rates(loaded, **options), loaded)


@pytest.mark.parametrize("options", [{}, {"percent": True}])
def test_a_percent_sign_states_the_unit(write_file, options):
    path = write_file("date,rate / 2020-01-03,25% / 2020-01-02,1.5% / 2020-01-06,.")
    assert load_rates(path, **options).tolist() == [0.015, 0.25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("DATE,DTB3 / 2021-01-04,0.09", "percent=true"),
        ("date,rate / 2021-01-04,150%", "reaches 150%"),
        ("day,rate / 1,0.01", "no dates"),
        ("date,rate / 2021-01-04,", "no rates"),
    ],
)
def test_rate_errors_name_the_cause(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load_rates(write_file(text))


def test_the_real_bill_rate_needs_no_option(shared):
    assert load_rates(shared / "data/treasury_bill_rate.csv").iloc[0] == 0.0134

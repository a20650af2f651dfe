import io
import sys
import time

import pytest

from sp_strategy.core import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_drawn_only_on_a_terminal(monkeypatch, is_terminal):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(progress, "ELAPSED_TIME_DELAY_SECONDS", 0.01)
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0.01)
    with progress.show_elapsed_time("loading"):
        for _ in progress.track_progress(range(3), "bars", enabled=True):
            time.sleep(0.1)
    assert ("loading: 00:0" in stderr.getvalue()) == ("bars" in stderr.getvalue()) == is_terminal

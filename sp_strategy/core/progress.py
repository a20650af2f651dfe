"""Progress bars on stderr."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

lazy from tqdm import tqdm

ELAPSED_TIME_DELAY_SECONDS = 2.0
_REFRESH_SECONDS = 0.5


def track_progress[Item](
    items: Iterable[Item], description: str, enabled: bool, total: int | None = None
) -> Iterable[Item]:
    """Iterate over `items`, with a bar if they take over half a second and stderr is a terminal.

    Args:
        items: The units of work.
        description: The bar's label.
        enabled: If false, no bar is drawn.
        total: The number of items, if `items` has no length.
    """
    if not enabled:
        return items
    return tqdm(
        items,
        description,
        total,
        delay=_REFRESH_SECONDS,
        mininterval=_REFRESH_SECONDS,
        leave=False,
        disable=None,
    )


@contextmanager
def show_elapsed_time(description: str) -> Iterator[None]:
    """Show `description` and a timer while a slow step runs, if stderr is a terminal."""
    is_done = Event()

    def refresh_timer() -> None:
        while not is_done.wait(_REFRESH_SECONDS):
            timer.update()

    timer_format = f"{description}: {{elapsed}}"
    with tqdm(bar_format=timer_format, delay=ELAPSED_TIME_DELAY_SECONDS, leave=False, disable=None) as timer:
        thread = Thread(target=refresh_timer)
        thread.start()
        try:
            yield
        finally:
            is_done.set()
            thread.join()

"""A progress bar on standard error, if that is a terminal."""

import contextlib
from collections.abc import Iterator

from sealite.admin import Progress


@contextlib.contextmanager
def progress_bar(label: str, unit: str = "B") -> Iterator[Progress]:
    from tqdm import tqdm  # Most commands draw no bar, and start faster without it.

    with tqdm(desc=label, unit=unit, unit_scale=True, leave=False, disable=None) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


def print_above_bar(line: str) -> None:
    """To standard output, which may be the same terminal."""
    from tqdm import tqdm

    with tqdm.external_write_mode():
        print(line, flush=True)

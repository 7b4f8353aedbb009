"""The launcher's output, which may go to a file on the disk that has filled."""

import sys
from typing import TextIO

from sealite._files import NO_ROOM


def say(line: str, stream: TextIO) -> None:
    try:
        print(line, file=stream, flush=True)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise


def notice(text: str) -> None:
    say(text, sys.stderr)

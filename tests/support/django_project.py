"""A copy of examples/django, and packages that only the long tests need."""

import os
import shutil
import subprocess
import sys

from support import CHECKOUT
from support.command import PATIENCE_S, environment

# Read before a fixture closes the way out, since pip must reach its index.
_OUTSIDE = dict(os.environ)


class Project:
    """Its profile is missing until a test sets one. It has a temporary directory to itself."""

    def __init__(self, directory):
        self.directory = directory / "project"
        self.temporary = directory / "temporary"
        self.temporary.mkdir()
        shutil.copytree(CHECKOUT / "examples/django", self.directory)
        self.env = {
            "DJANGO_SECRET_KEY": "for tests",
            "SEALITE_PROFILE": directory / "missing.toml",
            "TMPDIR": self.temporary,
        }

    def add_settings(self, code):
        with (self.directory / "project/settings.py").open("a") as settings:
            settings.write(f"{code}\n")

    def manage(self, *arguments, **options):
        return self.python("manage.py", *arguments, **options)

    def python(self, *arguments, status=0):
        """Returns all that it printed."""
        run = subprocess.run(
            [sys.executable, *arguments],
            cwd=self.directory,
            env=environment(self.env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE_S,
        )
        assert run.returncode == status, run.stdout
        return run.stdout


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], env=_OUTSIDE, check=True)

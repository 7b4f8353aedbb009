"""The SQLAlchemy dialects, for URLs such as `sealite:///demo/profile.toml?timeout=30`."""

import sqlalchemy as _sqlalchemy

# The dialects build on parts of SQLite's that change from one series to the next.
if not _sqlalchemy.__version__.startswith(("2.0.", "2.1.")):
    raise ImportError(
        f"Sealite works with SQLAlchemy 2.0 and 2.1, and this is {_sqlalchemy.__version__}; "
        "install one of those, as `pip install 'sqlalchemy>=2.0,<2.2'` does"
    )

from sealite.sqlalchemy._dialects import AsyncSealiteDialect, SealiteDialect

__all__ = ["AsyncSealiteDialect", "SealiteDialect"]

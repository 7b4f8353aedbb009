"""What a session with keys may refuse of ordinary queries and writes.

Each is a part of the server's message, and the words with which the guide lists it.
"""

PLAIN_DEFAULT = "CHECK constraint failed: sealite keyed column"
"""REPLACE puts a NOT NULL column's default in the place of NULL, and that is not sealed."""

REFUSALS = {
    PLAIN_DEFAULT: "`REPLACE`",
    "one by one, not as a row": "SET (a, b)",
    "no expression over one": "`RETURNING` with an expression over a keyed column",
    "with a keyed column beside a collation": "computes with one beside a collation",
    "cannot use a keyed column beside a subquery": "uses a keyed column beside a subquery",
    "cannot hold a whole REAL": "A whole `REAL`",
}

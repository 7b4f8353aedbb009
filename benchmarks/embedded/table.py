"""One table with rows of 200 bytes, and statements that loop inside SQLite."""

_COUNT = "with recursive n(i) as (values (1) union all select i + 1 from n limit {})"
_STRIDE = 2654435761  # A prime, so that its multiples visit every row before any comes again.

CREATE = "create table t(id integer primary key, body text, k integer);"
SCAN = "select count(*), sum(k) from t;"
DIGEST = "select count(*), sum((cast(body as integer) + k) % 1000003 * (id % 1009)) from t;"


def load(rows: int) -> str:
    row = f"i, printf('%0185d', i * {_STRIDE}), i % 1000"
    return f"{_COUNT.format(rows)} insert into t select {row} from n;"


def point_reads(rows: int, reads: int) -> str:
    """The square scatters the keys: under a fixed stride, no page would be met again soon."""
    key = f"(i * i % 2147483647 * 48271 + i) % 2147483647 % {rows} + 1"
    return f"{_COUNT.format(reads)} select count(*), sum(k) from n cross join t on id = {key};"


def commits(rows: int, count: int) -> str:
    keys = (number * _STRIDE % rows + 1 for number in range(count))
    return "".join(f"update t set k = k + 1 where id = {key};\n" for key in keys)

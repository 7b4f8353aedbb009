"""The SQL that a stream's client has stored, so as to send it only once."""

from sealite.proxy.hrana._errors import HranaError
from sealite.proxy.hrana._requests import Sql

_TEXTS_MAX = 10_000


class StoredSql:
    def __init__(self, most_characters: int) -> None:
        self._texts: dict[int, str] = {}
        self._room = most_characters

    def store(self, sql_id: int, sql: str) -> None:
        if sql_id in self._texts:
            raise HranaError("SQL_EXISTS", f"sql_id {sql_id} is in use; close it first")
        if len(self._texts) >= _TEXTS_MAX or len(sql) > self._room:
            raise HranaError("SQL_STORE_TOO_MANY", "this stream stores too much SQL; close some")
        self._texts[sql_id] = sql
        self._room -= len(sql)

    def close(self, sql_id: int) -> None:
        self._room += len(self._texts.pop(sql_id, ""))

    def text_of(self, sql: Sql) -> str:
        if isinstance(sql, str):
            return sql
        if sql not in self._texts:
            raise HranaError("SQL_NOT_FOUND", f"this stream has stored no sql_id {sql}")
        return self._texts[sql]

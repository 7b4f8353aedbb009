"""A small database with a past, the files of each stage of it, and ways to alter those."""

import pytest

from support.stored_format import BLOCK_BYTES, DATABASE, ROOT_BYTES, SLOTS

SCHEMA = [
    "create table accounts(id integer primary key, owner text, balance integer)",
    "create index by_owner on accounts(owner)",
    "create table documents(id integer primary key, body blob)",
    """insert into accounts with recursive n(i) as (select 1 union all select i + 1 from n
       where i < 300) select i, printf('%040d', i * 7919 % 300), 100 from n""",
    "insert into documents values (1, randomblob(20000)), (2, randomblob(100))",
]
# Together they read every page.
QUERIES = [
    "select * from accounts",
    "select owner from accounts indexed by by_owner order by owner",
    "select * from documents",
]
LOG_RECORDS = 512


def everything(sql):
    return [sql(query) for query in QUERIES]


def pay(sql, account=1):
    sql("update accounts set balance = balance + 1 where id = ?", (account,))


class History:
    """`early` is before the last checkpoint, and `previous` one statement before `latest`.

    `pages` hold the data. Every query reads the last ones, which if it is oblivious are the stash.
    """

    def __init__(self, victim):
        self.victim = victim
        self.mode = victim.home.mode
        self.volume = SLOTS if self.mode.oblivious else DATABASE
        with victim.running() as sql:
            self.mode.outgrow_cache(sql)
            for statement in SCHEMA:
                sql(statement)
            self.early = victim.files()
            while (victim.home.data / "root").read_bytes() == self.early["root"]:
                pay(sql)
            for account in (1, 150, 300):
                self.previous = victim.files()
                pay(sql, account)
            self.answer = everything(sql)
        self.latest = victim.files()
        if self.mode.oblivious:
            self._end_with_a_read()
        self._counter = victim.read_counter()
        self.layout = victim.layout()
        self.blocks = self.layout.live_blocks
        self.pages = [b for b in self.blocks if (b.volume, b.level) == (self.volume, 0)]
        assert self.mode.oblivious or len(self.layout.records) == 3
        assert self.early["root"] != self.previous["root"] == self.latest["root"]

    def _end_with_a_read(self):
        """It is a commit. One that makes a checkpoint, or whose close does, is repeated."""
        while True:
            with self.victim.running() as sql:
                self.previous = self.victim.files()
                sql("select * from accounts where id = 1")
            self.latest = self.victim.files()
            if self.previous["root"] == self.latest["root"]:
                return

    def reset(self):
        self.victim.present(self.latest)
        if self.mode.oblivious:  # where reading and closing move the counter on
            self.victim.set_counter(self._counter)

    def with_older_page(self):
        """A page that the last statement changed, as it was: authentic, and in the right place."""
        changes = [change for body in self.layout.bodies for change in body.changes]
        *_, change = (change for change in changes if change.volume == self.volume)
        older = block(self.previous, change.old_address)
        return with_block(self.latest, change.reference.address, older)

    def assert_served(self, files):
        self.victim.present(files)
        with self.victim.running() as sql:
            assert everything(sql) == self.answer
        self.reset()

    def assert_refused(self, files, error):
        """Refused at the open, which changes nothing, so that the right files still serve."""
        self.victim.present(files)
        counter = self.victim.read_counter()
        with pytest.raises(error), self.victim.running():
            pass
        assert self.victim.files() == files
        assert self.victim.read_counter() == counter

    def assert_query_fails(self, files, error):
        """Opened, but no query that reaches the damage is answered, and none changes the data."""
        self.victim.present(files)
        with pytest.raises(error), self.victim.running() as sql:
            everything(sql)
        assert self.victim.files() == files


def block(files, address):
    return files["blocks"][address * BLOCK_BYTES :][:BLOCK_BYTES]


def root_slot(files, slot):
    return files["root"][slot * ROOT_BYTES :][:ROOT_BYTES]


def with_bytes(files, name, offset, content):
    original = files[name]
    changed = original[:offset] + content + original[offset + len(content) :]
    assert changed != original
    return files | {name: changed}


def with_block(files, address, content):
    return with_bytes(files, "blocks", address * BLOCK_BYTES, content)


def with_root_slot(files, slot, content):
    return with_bytes(files, "root", slot * ROOT_BYTES, content)


def flipped(content, offset=1000):
    return content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]

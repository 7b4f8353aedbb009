"""FTS4's check in a current SQLite takes an inner statement's interruption for a damaged index."""

import threading

import pytest

import sealite

CHECK = "select * from pragma_integrity_check('notes')"


@pytest.mark.long
@pytest.mark.parametrize("sql", [CHECK, f"insert into log {CHECK}"], ids=["told", "stored"])
def test_a_cancellation_beside_a_cursor_changes_no_answer(make_instance, current_server, sql):
    instance = make_instance()
    instance.env = {"SEALITE_SERVER": current_server}
    db = instance.start().connect(isolation_level=None, check_same_thread=False)
    db.executescript("""
        create virtual table notes using fts4(body); create table log(x);
        insert into notes select hex(randomblob(8)) from generate_series(1, 60000)""")
    answers, errors = set(), set()
    for delay_ms in range(40):
        cursor = db.execute("select zeroblob(100) from generate_series(1, 1e6)")
        timer = threading.Timer(delay_ms / 1000, db.interrupt)
        timer.start()
        try:
            answers.update(db.execute(sql))
        except sealite.Error as error:
            errors.add(error.sqlstate)
        timer.join()
        cursor.close()
    assert errors == {"57014"}
    assert answers.union(db.execute("select x from log")) <= {("ok",)}
    db.close()

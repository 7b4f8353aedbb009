"""Stock pgbench, through `sealite exec`."""

import pytest

CLIENTS, EACH = 4, 25
TOTALS = """select (select sum(abalance) from pgbench_accounts),
    (select sum(tbalance) from pgbench_tellers), (select sum(bbalance) from pgbench_branches)"""


def pgbench(instance, *arguments):
    result = instance.exec("pgbench", *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "error" not in result.stderr.lower()
    return result.stdout


@pytest.fixture(scope="module")
def bank(shared_instance):
    pgbench(shared_instance, "--initialize")
    return shared_instance


def test_initialize_again(bank):
    pgbench(bank, "--initialize")
    accounts = "select count(distinct aid), min(aid), max(aid) from pgbench_accounts"
    assert bank.sql(accounts) == [(100_000, 1, 100_000)]
    assert bank.sql(TOTALS) == [(0, 0, 0)]
    (plan,) = bank.sql("explain query plan select * from pgbench_accounts where aid = 1")
    assert "pgbench_accounts_pkey" in plan[-1]


@pytest.mark.parametrize("mode", ["simple", "extended", "prepared"])
def test_the_balances_agree_with_the_history(bank, mode):
    balances = "select aid, abalance from pgbench_accounts where abalance"
    expected = dict(bank.sql(balances))
    report = pgbench(bank, f"--protocol={mode}", f"--client={CLIENTS}", f"--transactions={EACH}")
    assert f"processed: {CLIENTS * EACH}/{CLIENTS * EACH}" in report

    history = bank.sql("select aid, delta from pgbench_history")  # which each run empties first
    assert len(history) == CLIENTS * EACH
    for account, delta in history:
        expected[account] = expected.get(account, 0) + delta
    assert dict(bank.sql(balances)) == {key: value for key, value in expected.items() if value}
    assert bank.sql(TOTALS) == [(sum(expected.values()),) * 3]

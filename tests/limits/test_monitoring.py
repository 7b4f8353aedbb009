"""What the operator sees, and does not see."""

import contextlib
import json
import re
import shutil
import time

import pytest

import sealite
from sealite_launcher.monitoring.status import Status, read_status, status_file
from support import CHECKOUT
from support.command import wait_until
from support.deployment import sealite_here
from support.limited import Limited, get, samples
from support.peer import Peer

RELEASED = (
    *("healthy", "state", "counter_reachable", "connections", "connections_limit", "handshakes"),
    *("writers_waiting", "memory_bytes", "temp_bytes", "pinned_bytes", "commits_total"),
    *("writer_waits_total", "writer_timeouts_total", "cache_hits_total", "cache_misses_total"),
    *("refusals_total", "anchor_latency_seconds"),
)


def status(launcher, expected=0):
    return json.loads(sealite_here("status", launcher.directory, "--json", status=expected))


def check_text_format(text):
    """By the rules of Prometheus's exposition format 0.0.4."""
    assert text.endswith("\n")
    name = r"[a-z_]+"
    families = re.findall(rf"# HELP ({name}) [^\\\n]+\n# TYPE \1 (\w+)\n((?:[^#\n].*\n)+)", text)
    assert len(families) == len({family for family, _, _ in families}) == text.count("# TYPE")
    assert sum(2 + lines.count("\n") for *_, lines in families) == text.count("\n")
    for family, kind, lines in families:
        assert kind in ("gauge", "counter", "histogram")
        assert family.endswith("_total") == (kind == "counter")
        suffix = "(_bucket|_sum|_count)" if kind == "histogram" else ""
        for line in lines.splitlines():
            assert re.fullmatch(rf'{family}{suffix}(\{{{name}="[^"\\]+"\}})? [\d.e+-]+', line)
        values = samples(lines)
        assert len(values) == lines.count("\n")
        if kind == "histogram":
            ends = [float(end) for end in re.findall(r'le="(.+)"', lines)]
            counts = [count for key, count in values.items() if "_bucket" in key]
            assert (ends, counts) == (sorted(ends), sorted(counts))
            assert values[f'{family}_bucket{{le="+Inf"}}'] == values[f"{family}_count"]


def check_documented(text):
    docs = (CHECKOUT / "docs/guide/monitoring.md").read_text()
    assert [name for name in re.findall(r"TYPE (\w+)", text) if f"`{name}`" not in docs] == []


def test_metrics_follow_the_work(tmp_path, runtime):
    with Limited(tmp_path / "instance", runtime).limit(
        cache_size="1MiB", value_size="1MiB"
    ) as server:
        assert "metrics at http://127.0.0.1:" in server.log
        db, impatient = server.session(), server.session(timeout=0)
        db.execute("create table t as select zeroblob(4000) b from generate_series(1, 1000)")
        db.execute("select count(*) from t where b = ''")
        db.execute("begin immediate")
        with pytest.raises(sealite.OperationalError):
            impatient.execute("delete from t")
        db.commit()
        server.await_metric("writer_timeouts_total", 1)
        before = samples(get(server, "/metrics")[1])
        for _ in range(20):
            db.execute("insert into t values (1)")
        with pytest.raises(sealite.DataError):
            db.execute("select zeroblob(2e9)")
        server.await_refusal("value_size")
        server.await_metric("connections", 2)

        text = get(server, "/metrics")[1]
        check_text_format(text)
        after = samples(text)
        for name, least in ("commits_total", 20), ("anchor_latency_seconds_count", 1):
            assert after[f"sealite_{name}"] >= before[f"sealite_{name}"] + least
        assert after["sealite_anchor_latency_seconds_sum"] > 0
        assert after["sealite_writer_waits_total"] == 1
        assert after["sealite_cache_hits_total"] > 0
        assert after["sealite_cache_misses_total"] > 200
        assert get(server, "/health") == (200, "healthy\n")
        assert get(server, "/")[0] == 404

        facts = status(server)
        assert (facts["state"], facts["counter_reachable"]) == ("serving", True)
        assert (facts["connections"], facts["refusals"]["value_size"]) == (2, 1)
        assert re.search(r"connections +2\n", sealite_here("status", server.directory))

        check_documented(text)
        assert {f"sealite_{name}" for name in RELEASED} <= set(re.findall(r"TYPE (\w+)", text))
        assert 'sealite_anchor_latency_seconds_bucket{le="0.00025"}' in after
        docs = (CHECKOUT / "docs/reference/limits.md").read_text()
        assert [kind for kind in facts["refusals"] if f"| `{kind}` |" not in docs] == []


def test_sizes_and_the_age_of_the_last_backup(tmp_path, runtime):
    with Limited(tmp_path / "instance", runtime).limit() as server:
        server.sql("create table t as select zeroblob(2000000)")
        files = list(server.data.iterdir())
        wait_until(
            lambda: server.metric("data_bytes") == sum(file.stat().st_size for file in files),
            "the files' size",
        )
        assert 0 < server.metric("disk_free_bytes") < shutil.disk_usage(server.data).total

        server.command("export", tmp_path / "export.db")
        server.await_metric("connections", 0)
        assert server.metric("last_backup_age_seconds") is None
        began = time.time()
        server.command("backup", tmp_path / "backup")
        assert server.stop() == 0
        assert 0 <= status(server, 1)["last_backup_age_seconds"] <= time.time() - began

        saved = server.directory / "status.json"
        facts = json.loads(saved.read_text())
        facts["numbers"]["backed_up_at"] -= 3600
        saved.write_text(json.dumps(facts))
        server.limit()
        assert 3600 <= server.metric("last_backup_age_seconds") <= time.time() - began + 3600
        check_text_format(text := get(server, "/metrics")[1])
        check_documented(text)


def test_health_names_each_trouble(limited):
    def await_health(text):
        wait_until(lambda: text in get(limited, "/health")[1], text)

    limited.limit()
    held = limited.counter.read_bytes()
    limited.counter.write_bytes(b"")
    await_health("the counter does not answer")
    assert get(limited, "/health")[0] == 503
    assert status(limited, 13)["counter_reachable"] is False
    with limited.counter.open("r+b") as counter:
        counter.write(held)
    await_health("healthy")
    assert sealite_here("status", limited.directory, "--quiet") == ""

    limited.kill()
    assert status(limited, 1)["state"] == "stopped"
    assert "no server's directory" in sealite_here("status", limited.data, status=1)


def test_a_silent_or_superseded_server_is_not_healthy():
    assert Status("serving", reported_at=time.time()).health()[0] == 0
    assert Status("serving", reported_at=time.time() - 60).health()[0] == 1
    assert Status("serving", reported_at=time.time(), numbers={"fault": 12}).health()[0] == 12


def test_serve_before_there_is_a_database(deployment):
    build = deployment.build(deployment.charter("alice"))
    host = deployment.host().start(build, "--metrics=127.0.0.1:0", state="empty")
    assert status(host, 14)["state"] == "empty"
    check_text_format(get(host, "/metrics")[1])

    taken = re.search(r"metrics at http://(\S+)/", host.log)[1]
    second = deployment.host()
    assert second.try_start(build, f"--metrics={taken}") == 1
    assert "cannot listen" in second.log
    assert host.stop() == 0
    assert status(host, 1)["state"] == "stopped"


def test_no_name_value_or_error_reaches_the_operator(limited):
    limited.limit(message_size="64KiB", call_result_size="1KiB", idle_turn_time="100ms")
    limited.sql("create table canary_table(canary_column unique check (canary_column != 'canary'))")
    limited.define("canary_call(canary TEXT) AS select refuse('canary ' || :canary)")
    limited.define("canary_rows() AS select 'canary' from generate_series(1, 1000)")
    profile = limited.add_user("canary_user")
    with Peer(profile, native=False) as peer:
        for sql in [
            "insert into canary_table values ('canary_value')",
            "insert into canary_table values ('canary_value')",
            "insert into canary_table values ('canary')",
            "select json_extract('{}', 'canary') from canary_table",
            "select * from canary_missing",
            "canary syntax",
            "drop table canary_table",
            "call canary_call('canary')",
            "call canary_rows()",
            "SEALITE canary",
            f"select '{'canary' * 20000}'",
            "begin; delete from canary_table",
        ]:
            peer.query(sql)
        limited.sql("insert into canary_table values ('canary_waiter')")
        peer.until()
        assert len(peer.errors) == 11
    limited.command("user", "revoke", "canary_user")
    with contextlib.suppress(sealite.Error):
        limited.session(profile)
    limited.await_refusal("unknown_client")

    seen = [get(limited, path)[1] for path in ("/metrics", "/health")]
    seen += [(limited.directory / "status.json").read_text(), json.dumps(status(limited))]
    assert limited.stop() == 0
    for text in *seen, limited.log:
        assert not re.search(f"canary|{b'canary'.hex()}|constraint|syntax|authorized", text)


@pytest.mark.parametrize(
    ("fault", "disk_problem", "released_fault"),
    [(0, None, 0), (0, "the disk is full", 1), (13, "the disk is full", 13)],
)
def test_the_first_release_can_read_the_status_file(tmp_path, fault, disk_problem, released_fault):
    """Its `sealite status` refuses any other field, and knows of no trouble but `fault`."""
    written = Status("serving", 5432, time.time(), {"fault": fault}, disk_problem, time.time())
    with status_file(tmp_path) as save:
        save(written)
        facts = json.loads((tmp_path / "status.json").read_text())
        assert facts.keys() == {"state", "port", "reported_at", "numbers"}
        assert facts["numbers"]["fault"] == released_fault
        assert read_status(tmp_path) == written

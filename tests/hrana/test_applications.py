"""libSQL's real clients, and Drizzle, against the `sealite proxy` command."""

import json
import shutil
import subprocess

import pytest

from support import CHECKOUT
from support.command import PATIENCE_S, environment
from support.deployment import sealite_here
from support.hrana import batch, connected, execute
from support.memory import MIB, memory
from support.programs import go_program, node_program
from support.proxy import Proxy
from support.restart_under_load import check_restart_under_load

EXAMPLE = CHECKOUT / "examples/node"


@pytest.fixture(scope="module")
def proxy(server):
    with Proxy(server).start("--wait=0.2", http=True) as started:
        yield started
        assert "failed with" not in started.log


@pytest.fixture
def project(tmp_path):
    """A copy of the example, with its packages and these tests' scripts."""
    project = tmp_path / "project"
    shutil.copytree(EXAMPLE, project, ignore=shutil.ignore_patterns("node_modules"))
    shutil.copytree(CHECKOUT / "tests/hrana/node", project, dirs_exist_ok=True)
    (project / "node_modules").symlink_to(EXAMPLE / "node_modules")
    return project


def variables(proxy):
    return {"DATABASE_URL": proxy.http_url, "SEALITE_PROXY_PASSWORD": proxy.password}


def run(command, proxy, directory=None):
    result = subprocess.run(
        command,
        cwd=directory,
        env=environment(variables(proxy)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def drizzle_kit(command, proxy, project):
    return run(["node", "node_modules/drizzle-kit/bin.cjs", command], proxy, project)


def test_the_javascript_client_and_drizzle(proxy, project):
    output = run(["node", "--test-reporter=tap", project / "client.mjs"], proxy)
    assert "# pass 8\n" in output


def test_the_go_client(proxy):
    inserted, read, first, second, late, ids, stranger = (
        run(go_program("tests/hrana/go"), proxy)
        .replace("failed to execute SQL:\n", "")
        .splitlines()
    )
    assert inserted == "inserted 42 1"
    assert read == r'read -9223372036854775808 float64 "é\x00" [255] 1 true <nil>'
    assert "UNIQUE constraint failed: v.id" in first
    assert "has rolled the transaction back" in second
    assert "deadline exceeded" in late
    assert ids == "ids 1,4,41,42"
    assert "401: the token is missing or wrong" in stranger


def test_a_javascript_transaction_does_not_outlive_its_server(server, proxy, project):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = ["node", project / "restart.mjs"]
    with subprocess.Popen(command, env=environment(variables(proxy)), **pipes) as node:
        for word, act in ("stop", server.stop), ("start", server.start):
            assert node.stdout.readline() == f"{word}\n"
            act()
            print(file=node.stdin, flush=True)
    assert node.returncode == 0
    assert server.sql("select * from t") == [("new",)]


def test_the_example_carries_on_through_a_restart(server, proxy):
    check_restart_under_load(server, node_program("examples/node/server.js"), variables(proxy))


def test_drizzle_kit_migrates_a_table_that_others_refer_to(native_instance, project):
    deploy = project.with_name("deploy") / "profile.toml"
    owner = {"SEALITE_PROFILE": native_instance.profile}
    sealite_here("user", "add", "deploy", "--role=migrate", f"--output={deploy}", env=owner)
    sealite_here("setting", "foreign_keys", "on", env=owner)
    with Proxy(deploy).start(http=True) as proxy:
        drizzle_kit("migrate", proxy, project)
        for sql in (
            "create table stars(note references notes on delete cascade)",
            "insert into notes values (1, 'kept')",
            "insert into stars values (1)",
        ):
            native_instance.sql(sql)
        schema = project / "schema.js"
        # For this change Drizzle copies the table and drops the old one.
        schema.write_text(
            schema.read_text().replace("primaryKey()", "primaryKey({autoIncrement: true})")
        )
        drizzle_kit("generate", proxy, project)
        drizzle_kit("migrate", proxy, project)
    [(definition,)] = native_instance.sql("select sql from sqlite_schema where name = 'notes'")
    assert "AUTOINCREMENT" in definition
    assert native_instance.sql("select * from notes join stars on note = id") == [(1, "kept", 1)]


@pytest.mark.long
def test_drizzle_kit_pushes_and_pulls(native_instance, project):
    assert "No schema changes" in run(["npm", "run", "generate"], Proxy(native_instance), project)
    with Proxy(native_instance).start(http=True) as proxy:
        assert "Changes applied" in drizzle_kit("push", proxy, project)
        assert "No changes detected" in drizzle_kit("push", proxy, project)
        drizzle_kit("pull", proxy, project)
    assert 'sqliteTable("notes"' in (project / "migrations/schema.ts").read_text()


@pytest.mark.parametrize("path", ["/v2/pipeline", "/v3/cursor"])
def test_memory_does_not_grow_with_a_result(proxy, path):
    sql = "select zeroblob(50000) from generate_series(1, 1500)"
    with connected(proxy) as client:
        before = memory(proxy.process.pid, "VmHWM")
        client.send({"requests": [execute(sql)], "batch": batch(sql)["batch"]}, path)
        response = client.http.getresponse()
        assert sum(map(len, iter(lambda: response.read(MIB), b""))) > 95 * MIB
    assert memory(proxy.process.pid, "VmHWM") - before < 20 * MIB


def test_a_proxy_that_stops_finishes_its_answer_and_rolls_back(server):
    proxy = Proxy(server).start(http=True)
    with proxy, connected(proxy) as client:
        client.rows("create table stopping(x)")
        client.stream().ask(batch("begin", "insert into stopping values (1)"))
        client.send({"requests": [execute("select zeroblob(1e6) from generate_series(1, 9)")]})
        response = client.http.getresponse()
        proxy.process.terminate()
        assert json.loads(response.read())["results"][0]["type"] == "ok"
        assert proxy.wait() == 0
    server.sql("insert into stopping values (2)")
    assert server.sql("select * from stopping") == [(2,)]

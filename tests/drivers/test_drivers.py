"""PostgreSQL's drivers at their default settings, through the proxy, against real PostgreSQL."""

import contextlib
import functools
import importlib
import itertools
import sys
import tempfile
from pathlib import Path

import psycopg
import pytest

import sealite
from drivers.jobs import BEGIN, BILLS, JOBS
from drivers.runner import Error, Runner
from support import CHECKOUT, SEALITE
from support.command import environment, wait_until
from support.instance import Instance
from support.programs import go_program, java_program, node_program
from support.proxy import Proxy
from support.relay import Relay
from support.users import add_user, define

DRIVERS = {
    "pgjdbc": lambda: java_program("tests/drivers/java", "Runner"),
    "older pgjdbc": lambda: java_program("tests/drivers/java", "Runner", first="older"),
    "pgx": lambda: [*go_program("tests/drivers/go"), "pgx"],
    "pq": lambda: [*go_program("tests/drivers/go"), "pq"],
    "node-postgres": lambda: node_program("tests/drivers/node/runner.mjs"),
    "asyncpg": lambda: [sys.executable, Path(__file__).with_name("asyncpg_runner.py")],
}
FOR_OLDER_PGJDBC = ("a sum keeps its type", "timestamptz away from UTC", "pools", "variables")
ENDLESS_WRITE = "insert into bill(id) select count(*) from generate_series(1, 9e18)"


class Server:
    """An address for runners, and a connection by psycopg to set up and look at the tables."""

    def __init__(self, variables):
        self.address = {
            name: variables[f"PG{name.upper()}"]
            for name in ("host", "user", "password", "database")
        }
        self.address |= {"port": int(variables["PGPORT"])}
        self.tls = variables["PGSSLMODE"] != "disable"

    @functools.cached_property
    def db(self):
        options = {name.replace("database", "dbname"): each for name, each in self.address.items()}
        return psycopg.connect(**options, autocommit=True, prepare_threshold=None)

    def connect(self, runner, zone="UTC"):
        assert runner.ask("connect", **self.address, tls=self.tls, zone=zone) is None

    def start_over(self, schema):
        self.db.execute(f"drop table if exists bill, t; {schema}")

    def contents(self, schema):
        table = "bill" if BILLS in schema else "t"
        return self.db.execute(f"select * from {table} order by 1").fetchall()


@contextlib.contextmanager
def serving(variables):
    server = Server(variables)
    with contextlib.closing(server.db):
        yield server


@pytest.fixture(scope="module")
def postgres():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(CHECKOUT)
        harness = importlib.import_module("benchmarks.harness.postgres")
    # PostgreSQL does not run as root, and nobody else may enter pytest's folders.
    with (
        tempfile.TemporaryDirectory() as folder,
        harness.postgres(Path(folder, "postgres"), cache_mib=16) as endpoint,
    ):
        endpoint.sql("create database jobs encoding 'UTF8' template template0")
        with serving(endpoint.environment | {"PGDATABASE": "jobs"}) as server:
            yield server


@pytest.fixture(scope="module")
def instance(tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("drivers") / "instance").start() as started:
        yield started


@pytest.fixture(scope="module")
def proxied(instance):
    with Proxy(instance).start() as proxy, serving(proxy.environment) as server:
        yield server


@pytest.fixture(scope="module")
def native(instance):
    with contextlib.closing(instance.connect(isolation_level=None, timeout=0)) as db:
        yield db


@pytest.fixture(scope="module")
def oblivious_caller(tmp_path_factory):
    """A user who has no SQL, on an oblivious database."""
    directory = tmp_path_factory.mktemp("oblivious") / "instance"
    with Instance(directory).start("--oblivious") as instance:
        define(instance, "greeting(name TEXT) AS select 'hello, ' || :name")
        add_user(instance, "caller", "procedures").save(directory / "caller.toml")
        with Proxy(directory / "caller.toml").start() as proxy:
            yield Server(proxy.environment)


@pytest.fixture(scope="module")
def rerouted(instance):
    """A proxy whose profile a test may change."""
    instance.load_profile().save(instance.directory / "rerouted.toml")
    with Proxy(instance.directory / "rerouted.toml").start() as proxy:
        yield proxy


def start_runner(command):
    variables = {name: value for name, value in environment().items() if not name.startswith("PG")}
    return contextlib.closing(Runner(command, variables))


@pytest.fixture(scope="module")
def runner_of():
    """Gives a driver's runner, which is started only once."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda driver: stack.enter_context(start_runner(DRIVERS[driver]())))


@pytest.fixture
def runner(runner_of, driver):
    return runner_of(driver)


def answers(runner, job):
    """For each step, the answer to each of its runs."""
    # From its sixth run pgjdbc prepares a statement, and asks for binary. Others do so at once.
    runs = 7 if runner.program == "java" else 2
    return [
        [runner.ask(step.op, **step.request) for _ in range(runs if step.repeats else 1)]
        for step in job.steps
    ]


def judge(step, ours, theirs):
    """Checks PostgreSQL's answer too, so that a step cannot pass by failing on both."""
    if step.fails:
        assert theirs == Error(step.fails), step
    else:
        assert not isinstance(theirs, Error), (step, theirs)
        assert step.gives is None or theirs == step.gives, step
    if step.sealite is not None:
        assert ours == (Error(step.sealite) if isinstance(step.sealite, str) else step.sealite), (
            step
        )
    elif step.may_give is None or ours != step.may_give:
        assert ours in [theirs, *map(Error, step.may_refuse.split())], step


def compare(job, ours, theirs):
    for step, our_runs, their_runs in zip(job.steps, ours, theirs, strict=True):
        for run, (our_answer, their_answer) in enumerate(zip(our_runs, their_runs, strict=True)):
            if step.outdated and run == 0 and our_answer == their_answer == Error("0A000"):
                continue
            judge(step, our_answer, their_answer)


def run_on(server, runner, job):
    server.start_over(job.schema)
    server.connect(runner, job.zone)
    found = answers(runner, job)
    if BEGIN in job.steps:  # If the job went wrong, it must not keep its transaction.
        server.connect(runner)
    return found


def cases():
    for driver, name in itertools.product(DRIVERS, JOBS):
        usual = driver != "older pgjdbc" or name in FOR_OLDER_PGJDBC
        yield pytest.param(driver, name, marks=[] if usual else [pytest.mark.long])


@pytest.mark.parametrize(("driver", "name"), list(cases()))
def test_the_same_as_postgres(runner, proxied, postgres, native, name):
    job = JOBS[name]
    compare(job, run_on(proxied, runner, job), run_on(postgres, runner, job))
    assert proxied.contents(job.schema) == postgres.contents(job.schema)
    assert {sql: native.execute(sql).fetchall() for sql in job.stored} == job.stored


@pytest.mark.parametrize("driver", DRIVERS)
def test_cancelling(runner, proxied, native):
    def has_the_turn():
        try:
            native.executescript("begin immediate; rollback")
        except sealite.OperationalError:
            return True
        return False

    proxied.start_over(BILLS)
    proxied.connect(runner)
    runner.send("cancel", sql=ENDLESS_WRITE)
    wait_until(has_the_turn, "the statement to run")
    runner.send("now")
    assert runner.receive() == Error("57014")
    assert runner.ask("execute", sql="delete from bill") == 4


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_write_in_doubt_is_reported(runner, instance, rerouted, native):
    native.executescript("drop table if exists t; create table t(x)")
    host = Relay(instance.load_profile().port)
    instance.load_profile(port=host.port).save(rerouted.profile)
    Server(rerouted.environment).connect(runner)
    host.cut_at_reply = True
    # The host takes no second connection, so a driver that tried again would get another error.
    assert runner.ask("execute", sql="insert into t values (1)") == Error("SL016")
    assert native.execute("select x from t").fetchall() == [(1,)]


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_pool_of_a_user_with_no_sql_in_the_oblivious_mode(runner, oblivious_caller):
    oblivious_caller.connect(runner)
    greetings = runner.ask("pool", sql="call greeting($1)", values=["ann"], size=3)
    assert greetings == [("hello, ann",)] * 3
    assert runner.ask("query", sql="select 1") == Error("42501")


@pytest.mark.parametrize("driver", ["pgx", "asyncpg"])
def test_without_the_proxy(instance, proxied, postgres, runner, driver):
    command = [SEALITE, "exec", "--profile", instance.profile, "--", *DRIVERS[driver]()]
    with start_runner(command) as direct:
        for job in (JOBS["numbers beside expressions"], JOBS["pools"]):
            proxied.start_over(job.schema)
            assert direct.ask("connect", zone=job.zone) is None
            compare(job, answers(direct, job), run_on(postgres, runner, job))

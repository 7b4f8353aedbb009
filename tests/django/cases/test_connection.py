"""Errors, restarts and transactions."""

import contextlib
import pickle
from decimal import Decimal

import pytest
from django import db
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import request_finished, request_started
from django.db import connection, transaction
from django.test import override_settings
from django.test.utils import CaptureQueriesContext
from shop.models import Customer

import sealite
from sealite.errors import NAMED_ERRORS
from support.relay import Relay


def add(name):
    Customer.objects.create(name=name)


def names(instance):
    return [name for (name,) in instance.sql("select name from shop_customer order by id")]


@contextlib.contextmanager
def request():
    request_started.send(None)
    try:
        yield
    finally:
        request_finished.send(None)


@pytest.mark.parametrize("kind", NAMED_ERRORS.values())
def test_a_named_error_is_djangos_too(kind):
    wrapped = connection.wrap_database_errors
    with pytest.raises(kind, match="the cause") as caught, wrapped, wrapped:
        raise kind("the cause")
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), db.OperationalError)
    assert type(caught.value.__cause__) is kind


def test_another_database_is_an_attestation_error(instance, configure):
    configure(instance.load_profile(database_id=bytes(16)))
    with pytest.raises(sealite.AttestationError) as caught:
        add("Ada")
    assert isinstance(caught.value, db.OperationalError)


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("atomic", [False, True])
def test_a_commit_in_doubt(instance, configure, atomic, debug):
    relay = Relay(instance.load_profile().port)
    configure(instance.load_profile(port=relay.port))
    with transaction.atomic():
        add("so that the statements are prepared")

    def lose_the_acknowledgement():
        if atomic:
            with transaction.atomic():
                transaction.on_commit(pytest.fail)
                add("in doubt")
                relay.cut_at_reply = True
        else:
            relay.cut_at_reply = True
            add("in doubt")

    with override_settings(DEBUG=debug), pytest.raises(sealite.CommitUnknownError) as caught:
        lose_the_acknowledgement()
    assert isinstance(caught.value, db.OperationalError)
    assert names(instance)[1:] == ["in doubt"]


def test_a_restart_between_requests_is_not_noticed(instance, configure):
    configure(CONN_MAX_AGE=None, CONN_HEALTH_CHECKS=False)
    with request():
        add("before")
        assert Customer.objects.filter(name__regex="^b").exists()
    kept = connection.connection
    instance.kill()
    instance.start()
    with request():
        add("after")
        assert Customer.objects.filter(name__regex="^a").exists()
        assert connection.cursor().execute("pragma foreign_keys").fetchone() == (1,)
    assert connection.connection is kept

    instance.kill()
    with pytest.raises(db.OperationalError), request():
        add("while away")
    instance.start()
    with request():
        add("back")
    assert names(instance) == ["before", "after", "back"]


def test_a_restart_fails_the_transactions_that_it_ends(instance, configure):
    """Three connections share the restart. Only one can have written."""
    configure(CONN_MAX_AGE=None, CONN_HEALTH_CHECKS=True)
    manual, private = connection.copy(), connection.copy()
    manual.settings_dict["AUTOCOMMIT"] = False
    manual.cursor().execute("begin")
    private.cursor().execute("create temporary table mine(x)")

    def view():
        with request(), transaction.atomic():
            add("lost")
            instance.kill()
            instance.start()
            with pytest.raises(db.OperationalError, match="lost"), transaction.atomic():
                add("inner")
            with pytest.raises(db.OperationalError, match="lost"):
                add("alone")

    with pytest.raises(db.OperationalError, match="lost"):
        view()
    with request():
        add("next")
    assert names(instance) == ["next"]

    for other in manual, private:
        other.close_if_unusable_or_obsolete()  # As between two requests.
    with pytest.raises(db.OperationalError, match="lost"):
        manual.commit()
    assert private.cursor().execute("select 1").fetchone() == (1,)


def test_an_atomic_block_fails_after_sqlite_has_rolled_back(instance):
    @transaction.atomic
    def view():
        add("first")
        with pytest.raises(db.IntegrityError):
            connection.cursor().execute("insert or rollback into shop_customer(name) values (null)")
        with pytest.raises(db.OperationalError, match="earlier error: NOT NULL"):
            add("alone")

    with pytest.raises(db.OperationalError, match="earlier error: NOT NULL"):
        view()
    add("next")
    assert names(instance) == ["next"]


def test_a_name_outlasts_nested_blocks():
    """Django's ROLLBACK TO fails too, and its error takes the place of the first."""

    @transaction.atomic
    @transaction.atomic
    def view():
        connection.connection.rollback()
        with connection.wrap_database_errors:
            raise sealite.TamperError("a block is damaged")

    with pytest.raises(sealite.TamperError, match="a block is damaged"):
        view()


def test_an_atomic_block_has_the_turn_from_its_start(instance, configure):
    with contextlib.closing(instance.connect(timeout=0, isolation_level=None)) as other:
        with transaction.atomic(), pytest.raises(sealite.OperationalError, match="locked"):
            other.execute("insert into shop_customer(name) values ('other')")
        configure(OPTIONS={"transaction_mode": "DEFERRED"})
        with transaction.atomic():
            other.execute("insert into shop_customer(name) values ('other')")


def test_placeholders_and_the_log_of_queries():
    with CaptureQueriesContext(connection) as log, connection.cursor() as cursor:
        cursor.executemany("insert into shop_customer(name) values (%(n)s)", iter([{"n": "5%"}]))
        cursor.execute("select name like '5%%', %s, %s from shop_customer", ["it's", Decimal(2)])
        assert cursor.fetchall() == [(1, "it's", "2")]
    assert log[-1]["sql"] == "select name like '5%', 'it''s', '2' from shop_customer"


def test_an_init_command(configure):
    configure(OPTIONS={"init_command": "pragma query_only = 1;"})
    assert connection.cursor().execute("pragma query_only").fetchone() == (1,)


@pytest.mark.parametrize(
    ("changes", "error", "text"),
    [
        ({"HOST": "db.example"}, ImproperlyConfigured, "remove HOST"),
        ({"NAME": ""}, ImproperlyConfigured, "NAME"),
        ({"NAME": "missing.toml"}, db.InterfaceError, "missing.toml"),
        ({"NAME": ":memory:"}, db.InterfaceError, "profile"),
    ],
)
def test_bad_settings(configure, changes, error, text):
    configure(**changes)
    with pytest.raises(error, match=text):
        add("Ada")

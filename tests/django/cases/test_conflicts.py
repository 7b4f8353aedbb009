"""Concurrent `atomic` blocks."""

import contextlib

import pytest
from django import db
from django.db import connection, transaction
from shop.models import Customer

import sealite


@pytest.fixture
def other(instance):
    """Adds a customer from another connection, unless a transaction has the turn."""
    Customer.objects.create(name="Ada")
    with contextlib.closing(instance.connect(isolation_level=None, timeout=0)) as direct:
        yield lambda: direct.execute("insert into shop_customer(name) values ('other')")


def doom(other):
    Customer.objects.filter(name="Ada").update(name="renamed")
    Customer.objects.count()
    other()


def names():
    return list(Customer.objects.order_by("id").values_list("name", flat=True))


@pytest.mark.parametrize(
    ("in_profile", "options"), [(True, {}), (False, {"transaction_mode": "concurrent"})]
)
def test_a_conflict_at_the_end_of_a_block(instance, configure, other, in_profile, options):
    configure(instance.load_profile(concurrent=in_profile), OPTIONS=options)

    @transaction.atomic
    def view():
        transaction.on_commit(pytest.fail)
        with transaction.atomic():
            doom(other)

    with pytest.raises(db.OperationalError) as caught:
        view()
    assert caught.value.__cause__.sqlstate == "40001"
    assert names() == ["Ada", "other"]

    with connection.schema_editor(), pytest.raises(sealite.OperationalError, match="locked"):
        other()  # A migration has the turn.


@pytest.mark.parametrize("savepoint", [True, False])
def test_a_conflict_that_is_caught_still_fails_the_block(configure, other, savepoint):
    configure(OPTIONS={"concurrent": True})

    @transaction.atomic
    def view():
        doom(other)
        inner = transaction.atomic(savepoint=savepoint)
        with pytest.raises(db.OperationalError, match=r"^database is locked"), inner:
            Customer.objects.create(name="takes the turn")

    with pytest.raises(db.OperationalError, match="ended by an earlier error") as caught:
        view()
    assert caught.value.__cause__.sqlstate == "40001"
    assert names() == ["Ada", "other"]


def test_the_setting_overrides_the_profile(instance, configure, other):
    configure(instance.load_profile(concurrent=True), OPTIONS={"transaction_mode": "IMMEDIATE"})
    with transaction.atomic(), pytest.raises(sealite.OperationalError, match="locked"):
        other()

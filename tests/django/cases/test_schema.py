"""What the schema can hold, and who can change it."""

import io
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from django import db
from django.core.management import call_command
from django.core.management.base import SystemCheckError
from django.core.management.color import no_style
from django.db import connection, migrations, models, transaction
from django.db.migrations.state import ProjectState
from django.db.models import F, Q, Value
from django.db.models.functions import MD5, ExtractHour, ExtractMonth, Random, Reverse, TruncDate
from shop.models import Customer, Event, Order

from sealite.admin import Admin
from support.instance import Instance
from support.modes import LINEAR
from support.parties import Parties
from support.tpm import Swtpm
from support.users import add_user

CREATE = migrations.CreateModel(
    "Visit",
    [
        ("id", models.AutoField(primary_key=True)),
        ("name", models.CharField(max_length=20)),
        ("at", models.DateTimeField()),
        ("parent", models.ForeignKey("clinic.Visit", models.CASCADE, null=True)),
    ],
)
NEW_YEAR = datetime(2024, 12, 31, 23, 59, 59, 999_999, UTC)


def migrate(*operations):
    """Makes the table of visits, changes it, and returns the model."""
    migration = migrations.Migration("change", "clinic")
    migration.operations = [CREATE, *operations]
    with connection.schema_editor() as editor:
        return migration.apply(ProjectState(), editor).apps.get_model("clinic", "Visit")


def generated(expression, kind):
    field = models.GeneratedField(expression=expression, output_field=kind, db_persist=True)
    return migrations.AddField("Visit", "derived", field)


def checked(condition):
    return migrations.AddConstraint("Visit", models.CheckConstraint(condition=condition, name="c"))


@pytest.fixture(autouse=True)
def _drop_visits(instance):
    yield
    instance.sql("drop table if exists clinic_visit")


@pytest.mark.parametrize(
    "operation",
    [
        checked(Q(name__regex="^[a-z]+$")),
        checked(Q(name__endswith="\\") | Q(name__iregex="x")),
        generated(Reverse("name"), models.TextField()),
        migrations.AddField("Visit", "code", models.TextField(db_default=MD5(Value("x")))),
        migrations.AddIndex(
            "Visit", models.Index(ExtractHour("at", tzinfo=ZoneInfo("Asia/Tokyo")), name="i")
        ),
        migrations.RunSQL("create view digests as select md5(name) from clinic_visit"),
    ],
    ids=lambda operation: type(operation).__name__,
)
def test_python_is_refused_in_the_schema(operation):
    with pytest.raises(db.NotSupportedError, match=r"Django writes \w+\(\) in Python"):
        migrate(operation)
    assert "clinic_visit" not in connection.introspection.table_names()


def test_migrate_refuses_such_a_model_before_it_begins(monkeypatch):
    constraint = models.CheckConstraint(condition=Q(name__regex="^[a-z]+$"), name="lower")
    monkeypatch.setattr(Customer._meta, "constraints", [constraint])
    with pytest.raises(SystemCheckError, match=r"shop.Customer: \(sealite.E001\).*regexp\(\)"):
        call_command("migrate", skip_checks=False)


def test_names_and_text_are_not_taken_for_calls():
    migrate(
        migrations.AddField("Visit", "regexp", models.TextField(db_default="md5('x') REGEXP")),
        migrations.RunSQL("create table md5(regexp, sha1) -- reverse(x)"),
        migrations.RunSQL("create table copied as select reverse('ab') as text"),
    )
    assert connection.cursor().execute("select text from copied").fetchall() == [("ba",)]
    connection.connection.executescript("drop table md5; drop table copied")


def test_dates_in_the_schema_hold_for_every_client(instance):
    visits = migrate(
        generated(F("at") + timedelta(microseconds=1), models.DateTimeField()),
        checked(Q(at__week_day__range=(2, 6))),
        migrations.AddIndex("Visit", models.Index(ExtractMonth("at"), name="by_month")),
        migrations.AddIndex("Visit", models.Index(TruncDate("at"), name="by_day")),
        migrations.AddField("Visit", "lot", models.FloatField(db_default=Random())),
    ).objects
    instance.sql("insert into clinic_visit(name, at) values ('', '2024-12-31 23:59:59.999999')")
    assert visits.get(lot__lt=1).derived == datetime(2025, 1, 1, tzinfo=UTC)
    assert "by_month" in visits.filter(at__month=12).explain()
    with pytest.raises(db.IntegrityError):
        visits.create(at=NEW_YEAR + timedelta(days=4))


def rebuild_a_table_with_rows():
    visits = migrate(
        migrations.RunSQL(f"insert into clinic_visit values (1, 'a', '{NEW_YEAR:%F %T}', 1)"),
        migrations.AlterField("Visit", "name", models.TextField(unique=True)),
        migrations.RenameField("Visit", "at", "on"),
        migrations.AddField("Visit", "spare", models.IntegerField(null=True)),
        migrations.RemoveField("Visit", "spare"),
    ).objects
    assert visits.filter(on__date=NEW_YEAR.date(), parent__name="a").count() == 1


def dump_flush_and_load(file):
    ada = Customer.objects.create(name="Ada's 100% ✓")
    Order.objects.create(customer=ada, price=Decimal("1.10"), receipt=b"\0\xff", details={"a": [1]})
    Event.objects.create(at=NEW_YEAR.replace(microsecond=0), lasts=timedelta(days=-1))
    before = [list(model.objects.values()) for model in (Customer, Order, Event)]
    call_command("dumpdata", output=file, verbosity=0)
    call_command("flush", interactive=False)
    assert Customer.objects.create(name="first").id == 1
    call_command("loaddata", file, verbosity=0)
    assert [list(model.objects.values()) for model in (Customer, Order, Event)] == before


def test_roles(instance, configure, tmp_path):
    configure(add_user(instance, "deploy", "migrate"))
    rebuild_a_table_with_rows()

    configure(add_user(instance, "web", "read-write"))
    dump_flush_and_load(tmp_path / "dump.json")
    with pytest.raises(db.IntegrityError, match="FOREIGN KEY"):
        Order.objects.update(customer_id=99)
    with (
        pytest.raises(db.DatabaseError, match="not authorized"),
        connection.schema_editor() as edit,
    ):
        edit.delete_model(Event)

    configure(add_user(instance, "reports", "read-only"))
    with transaction.atomic():
        assert Order.objects.filter(customer__name__regex="^A").count() == 1
    call_command("inspectdb", stdout=(inspected := io.StringIO()))
    assert "customer = models.ForeignKey(ShopCustomer" in inspected.getvalue()

    configure(add_user(instance, "desk", "procedures"))
    with pytest.raises(db.NotSupportedError, match="only call procedures, as in the multi-party"):
        Order.objects.count()

    configure(add_user(instance, "nightly", "backup"))
    with pytest.raises(db.NotSupportedError, match="the role `backup`"):
        Order.objects.count()


def test_a_cursor_that_feeds_itself_writes_nothing():
    Customer.objects.bulk_create([Customer(name="a"), Customer(name="b")])
    with connection.cursor() as cursor, pytest.raises(db.ProgrammingError, match="Recursive"):
        cursor.executemany(
            "delete from shop_customer where id = %s",
            cursor.execute("select id from shop_customer"),
        )
    assert Customer.objects.count() == 2


def test_enforced_foreign_keys(instance, configure, tmp_path):
    with Admin(instance.profile) as admin:
        admin.set_setting("foreign_keys", "on")
        try:
            configure(add_user(instance, "web", "read-write"))
            dump_flush_and_load(tmp_path / "dump.json")
            with pytest.raises(db.NotSupportedError, match=r"enforce foreign keys.*`migrate`"):
                migrate()
            with connection.schema_editor(collect_sql=True) as editor:  # As `sqlmigrate` does.
                editor.delete_model(Event)
            assert editor.collected_sql == ['DROP TABLE "shop_event";']

            configure(add_user(instance, "deploy", "migrate"))
            rebuild_a_table_with_rows()
        finally:
            admin.set_setting("foreign_keys", "off")


def test_the_oblivious_mode(configure, tmp_path):
    with Instance(tmp_path / "oblivious", mode=LINEAR).start() as oblivious:
        configure(NAME=oblivious.profile)
        call_command("migrate", run_syncdb=True, verbosity=0)
        rebuild_a_table_with_rows()
        dump_flush_and_load(tmp_path / "dump.json")
        with pytest.raises(db.DatabaseError, match="oblivious mode cannot call"):
            Customer.objects.filter(name__regex="^A").count()
        assert Customer.objects.order_by("?").count() == 1


@pytest.mark.long
def test_the_multi_party_mode_is_refused_by_name(configure, tmp_path):
    with Swtpm(tmp_path / "tpm") as tpm, Parties(tmp_path / "site", tpm.uri).create() as site:
        configure(NAME=site.profiles["alice"])
        with pytest.raises(db.NotSupportedError, match="multi-party"):
            call_command("migrate")


def test_a_flush_cascades_as_djangos_does():
    for tables in (["shop_customer"], ["shop_order"], []):
        ours, theirs = (
            sorted(db.connections[alias].ops.sql_flush(no_style(), tables, allow_cascade=True))
            for alias in ("default", "plain")
        )
        assert ours == theirs


def test_dbshell(capfd):
    Customer.objects.create(name="Ada")
    call_command("dbshell", "--", "-csv", "select id, name from shop_customer")
    assert capfd.readouterr().out.split() == ["1,Ada"]

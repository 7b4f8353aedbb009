"""Pins: who gets them, what keeps them, and how a changed table is accepted."""

import re
import shutil
from dataclasses import replace

import pytest

import sealite
from sealite import admin
from sealite._column_keys import keys_option
from support.deployment import sealite_here
from support.payroll import EVERYBODY, SCHEMA, STAFF, add_user, assert_ciphertext
from support.upgrades import another_build, measured


def review(site):
    """What `pin` shows, and the arguments that it suggests."""
    shown = site.run("alice", "column", "pin", status=1)
    return shown, re.search(r"to accept this: sealite (.*)", shown)[1].split()


@pytest.mark.parametrize("rights", [["read-only"], ["grants", "select:staff"]], ids=lambda r: r[0])
def test_a_second_client_gets_the_key_only_on_purpose(keyed, key, rights):
    replace(keyed.profile(), host_filter=True).save(keyed.profiles["alice"])
    file = add_user(keyed, "bob", *rights)
    assert (keyed.profile("bob").pins, keyed.profile("bob").host_filter) == ((), False)
    assert_ciphertext(keyed.sql(EVERYBODY, name="bob"))

    pin = ("column", "pin", "--from", keyed.profiles["alice"])
    admin.create_column_key(other := file.with_name("other.key"))
    assert "add --key" in keyed.run("bob", *pin, status=14)
    assert "other.key" in keyed.run("bob", *pin, "--key", other, status=14)
    printed = keyed.run("bob", *pin, "--key", shutil.copy(key, file.with_name("copy.key")))
    assert "pinned staff.salary" in printed
    assert measured(keyed.build).hex() in printed
    assert 'key = "copy.key"' in file.read_text()
    assert keyed.sql(EVERYBODY, name="bob") == STAFF
    assert "pinned" in keyed.run("bob", "column", "list")


def test_a_client_can_have_some_of_the_keys_and_follows_a_rotation(keyed, key, tmp_path):
    add_user(keyed, "bob", "read-only")
    printed = keyed.run("bob", "column", "protect", "staff.salary", "--key", key)
    assert "pinned staff.salary" in printed
    assert "may not purge" in printed
    [(badge, salary)] = keyed.sql("select badge, salary from staff where id = 1", name="bob")
    assert (type(badge), salary) == (bytes, 5100)

    admin.create_column_key(new := tmp_path / "new.key")
    admin.rotate(keyed.profiles["alice"], "staff.salary", new)
    with pytest.raises(sealite.DatabaseError, match="not as it was pinned"):
        keyed.sql(EVERYBODY, name="bob")
    admin.copy_pins(keyed.profiles["bob"], keyed.profiles["alice"], [new])
    assert keyed.sql(EVERYBODY, name="bob") == STAFF


def test_a_changed_table_is_accepted_only_as_it_was_shown(keyed, key):
    assert "as it was pinned" in keyed.run("alice", "column", "pin")
    keyed.sql("alter table staff add column note default '\x1b[2K'", name="keyless")
    with pytest.raises(sealite.DatabaseError, match="not as it was pinned"):
        keyed.sql(EVERYBODY)
    assert "table changed" in keyed.run("alice", "column", "list")
    for act in ("protect", "staff.salary", "--key", key), ("unprotect", "staff.badge"):
        assert "sealite column pin" in keyed.run("alice", "column", *act, status=1)

    shown, outdated = review(keyed)
    assert r"+ note default '\x1b[2K')" in shown
    keyed.sql("alter table staff drop column note", name="keyless")
    keyed.sql("alter table staff rename salary to pay", name="keyless")
    assert "has changed again" in keyed.run("alice", *outdated, status=1)
    shown, accept = review(keyed)
    assert "lose its pin" not in shown
    keyed.run("alice", *accept)
    assert keyed.sql("select id, name, badge, pay from staff") == STAFF


def test_what_would_work_on_ciphertext_is_pointed_out_later_too(keyed):
    keyed.sql("create unique index once on staff(salary)", name="keyless")
    assert "the index once is on staff.salary" in keyed.run("alice", "column", "list")
    keyed.sql("drop index once", name="keyless")
    keyed.sql("alter table staff add column yearly as (12 * salary)", name="keyless")
    assert "a generated column" in keyed.run("alice", *review(keyed)[1], status=1)


def test_a_table_that_was_made_plain_or_dropped_is_pointed_out(keyed):
    with keyed.connect("keyless") as db:
        db.executescript(f"drop table staff; {SCHEMA}")
    assert keyed.run("alice", "column", "list").count("not keyed") == 2
    assert "staff.salary would lose its pin" in review(keyed)[0]
    keyed.sql("drop table staff", name="keyless")
    assert "no longer pins staff" in keyed.run("alice", *review(keyed)[1])
    assert keyed.profile().pins == ()


def test_the_key_holder_and_not_the_owner_chooses_the_next_build(keyed, key):
    file = add_user(keyed, "bob", "read-only")
    admin.copy_pins(file, keyed.profiles["alice"], [key])
    keyed.run("bob", "accept", "--from", keyed.profiles["alice"])
    build = another_build(keyed, "next")
    keyed.machine.start(build)
    keyed.run("alice", "upgrade", build)
    assert keyed.sql(EVERYBODY) == STAFF
    with pytest.raises(sealite.AttestationError):
        keyed.sql(EVERYBODY, name="bob")
    refusal = keyed.run("bob", "accept", "--from", keyed.profiles["alice"], status=1)
    assert "would get your column keys" in refusal
    keyed.run("bob", "accept", "--build", build)
    assert keyed.sql(EVERYBODY, name="bob") == STAFF


def test_a_replaced_profile_keeps_its_pins_for_the_same_identity(keyed):
    keyed.deployment.keygen("eve")
    command = [
        *("profile", keyed.build, "--address", keyed.machine.address, "--replace"),
        *("--platform", keyed.machine.platform, "--database-id", keyed.database_id.hex()),
        *("--output", keyed.profiles["alice"], "--identity"),
    ]
    assert "another identity" in sealite_here(*command, keyed.deployment.keys / "eve", status=1)
    sealite_here(*command, keyed.deployment.keys / "alice")
    assert keyed.sql(EVERYBODY) == STAFF


def test_a_development_instance_keeps_its_pins(make_instance, runtime, key):
    with make_instance(runtime).start() as instance:
        with instance.connect() as db:
            db.executescript(SCHEMA)
        db.close()
        sealite_here(
            "column", "protect", "staff.salary", "--key", key, "--profile", instance.profile
        )
        instance.load_profile(host_filter=True).save(instance.profile)
        instance.restart()
        assert instance.load_profile().host_filter
        assert instance.shell("select sum(salary) from staff").stdout == "9300\n"
        assert keys_option(instance.load_profile().pins)[-64:] not in instance.log


def test_faulty_pins_are_named(keyed):
    file = keyed.profiles["alice"]
    text = file.read_text()
    for old, new, cause in [
        ('"randomized"', '"random"', r"keyed\[1\].columns\[1\].mode must be randomized or"),
        ('name = "badge"', 'name = "Salary"', "a second time"),
        ("definition =", "sql =", "sql is not a setting"),
        ('table = "staff"', r'table = "st\u0000"', "has a NUL"),
        ('table = "staff"', 'table = "staf"', "is 'staf', but its definition creates 'staff'"),
    ]:
        file.write_text(text.replace(old, new))
        with pytest.raises(sealite.ConfigurationError, match=cause):
            keyed.profile()
    file.write_text(text)
    [pin] = keyed.profile().pins
    many = tuple(replace(pin, name=f"t{number}") for number in range(200))
    with pytest.raises(sealite.ConfigurationError, match="several profiles"):
        sealite.connect(replace(keyed.profile(), pins=many))

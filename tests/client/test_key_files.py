"""An identity's files, as editors and mail programs save them."""

import os
from dataclasses import replace

import pytest

import sealite
from sealite import keys
from sealite.admin import Admin
from support.command import run_sealite

SAVED = {
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "indented-and-spaced": lambda text: ("  " + text.replace("\n", " \n\n  ")).encode(),
    "no-last-newline": lambda text: text.strip().encode(),
}


def resaved(instance, directory, save):
    profile = instance.load_profile(position_file=None)
    copies = {name: directory / f"my {name}" for name in vars(profile.identity)}
    for name, copy in copies.items():
        copy.touch(0o600)
        copy.write_bytes(save(getattr(profile.identity, name).read_text()))
    return replace(profile, identity=replace(profile.identity, **copies))


def secrets(identity):
    key = keys.load_or_create_key(identity.key).private_numbers()
    return key, keys.key_sha256(identity), keys.load_recovery_key(identity)


@pytest.mark.parametrize("form", SAVED)
def test_the_same_keys_are_read_and_connect(shared_instance, tmp_path, form):
    profile = resaved(shared_instance, tmp_path, SAVED[form])
    assert secrets(profile.identity) == secrets(shared_instance.load_profile().identity)
    sealite.connect(profile).close()


def test_libpq_gets_them_too_and_no_copy_is_on_disk(shared_instance, tmp_path):
    resaved(shared_instance, tmp_path, SAVED["utf-16"]).save(tmp_path / "profile.toml")
    script = 'psql -XAtc "select 7" && readlink "$PGSSLKEY"'
    done = run_sealite("exec", "--profile", tmp_path / "profile.toml", "--", "sh", "-c", script)
    assert done.stdout.startswith("7\n/memfd:"), done.stderr


def test_a_comment_in_another_encoding_does_no_harm(shared_instance, tmp_path):
    profile = resaved(shared_instance, tmp_path, lambda text: f"Zoë\n{text}".encode("cp1252"))
    sealite.connect(profile).close()


@pytest.mark.parametrize("kept", [0, 62])
def test_a_file_cut_short_is_named(tmp_path, kept):
    identity = keys.create_identity(tmp_path, "owner")
    for path in vars(identity).values():
        os.truncate(path, kept)
    with pytest.raises(sealite.ConfigurationError, match=r"owner\.recovery must hold 64"):
        keys.load_recovery_key(identity)
    with pytest.raises(sealite.ConfigurationError, match=r"owner\.crt is not a certificate"):
        keys.key_sha256(identity)
    with pytest.raises(sealite.ConfigurationError, match=r"owner\.key is not"):
        keys.load_or_create_key(identity.key)


def test_a_key_that_connects_also_signs_approvals(shared_instance, tmp_path):
    profile = shared_instance.load_profile(position_file=None)
    key = tmp_path / "labelled.key"
    key.write_bytes("Clé de René\n".encode("cp1252") + profile.identity.key.read_bytes())
    with Admin(replace(profile, identity=replace(profile.identity, key=key))) as admin:
        assert admin.approve("NOTHING") == 1

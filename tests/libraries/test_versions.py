"""Which libraries a build trusts, and what `sealite build` and `doctor` say of old ones."""

import contextlib
import ctypes
import re

import pytest

import sealite
from sealite._installation import server_binary
from sealite_manifest.charter import Charter
from sealite_manifest.counters.tpm import SHA256, TpmPin
from sealite_manifest.libraries import shared_libraries
from support.deployment import sealite_here
from support.users import add_user, define


def loaded_versions(server):
    """As the libraries themselves tell them."""
    files = {name.partition(".")[0]: path for name, path in shared_libraries(server).items()}
    sqlite = ctypes.CDLL(files["libsqlite3"]).sqlite3_libversion_number()
    mbedtls = ctypes.CDLL(files["libmbedcrypto"]).mbedtls_version_get_number()
    return {
        "SQLite": (sqlite // 10**6, sqlite // 1000 % 1000, sqlite % 1000),
        "mbedTLS": tuple(mbedtls.to_bytes(4)[:2]),
    }


def test_build_and_doctor_judge_the_libraries_that_the_server_loads(deployment, tmp_path, runtime):
    build = tmp_path / "build"
    charter = deployment.charter("alice")
    built = sealite_here("build", charter, "--output", build, "--runtime", runtime)
    examined = sealite_here("doctor", build)
    oldest = {"SQLite": (3, 53, 0), "mbedTLS": (3, 6)}
    for name, version in loaded_versions(server_binary()).items():
        text, old = f"{name}: {'.'.join(map(str, version))}", version < oldest[name]
        assert (f"warning: {text} is too old" in built) == old
        assert (f"warning  {text} is too old" if old else f"ok       {text}\n") in examined


def test_current_libraries_draw_no_warning(deployment, tmp_path, current_server):
    arguments = deployment.charter("alice"), "--output", tmp_path / "build", "--runtime=native"
    assert "warning" not in sealite_here(
        "build", *arguments, env={"SEALITE_SERVER": current_server}
    )
    report = sealite_here("doctor", tmp_path / "build")
    assert re.search(r"ok +SQLite: 3\.53\.\d+\nok +mbedTLS: 3\.6\n", report)


def test_doctor_reads_a_builds_own_copies(deployment, tmp_path):
    build = deployment.build(deployment.charter("alice"))
    record, sqlite = build / "build.toml", build / "lib/libsqlite3.so.0"
    record.write_text(record.read_text().replace('"native"', '"gramine-direct"'))

    def report():
        return sealite_here("doctor", "--root", tmp_path, build, status=1)  # It has no Gramine.

    sqlite.parent.mkdir()
    assert "warning  Libraries: cannot be checked: the server loads no libsqlite3" in report()
    (build / "lib/libmbedtls.so.14").touch()
    sqlite.write_bytes(b"gcc-13.60.1\0" + b"3.46.1\0")
    assert re.search(r"warning +SQLite: 3.46.1 is too old.*\n.*SQLITE_PREFIX", report())
    assert re.search(r"warning +mbedTLS: 2.28 is too old.*\n.*Debian 13", report())
    sqlite.write_bytes(b"")
    assert "libsqlite3.so.0 does not tell its version" in report()


def test_only_a_charter_that_pins_a_tpm_brings_in_its_libraries(deployment):
    def libraries():
        names = shared_libraries(deployment.build(charter) / "sealite-server")
        return {name.partition(".")[0] for name in names}

    charter = deployment.charter("alice")
    without = libraries()
    pin = TpmPin(0x0100_0001, 0x8100_0001, SHA256 + bytes(32))
    Charter(Charter.load(charter).owners, counter=pin).save(charter)
    assert libraries() - without >= {"libtss2-esys", "libcrypto"}
    assert without - {"libc", "libm", "libdl", "libpthread", "ld-linux-x86-64"} == {
        *("libsqlite3", "libmbedtls", "libmbedx509", "libmbedcrypto", "libsodium"),
        *("libgcrypt", "libgpg-error", "libgfshare", "libjansson"),
    }, "docs/reference/security.md lists what is trusted"


def test_sql_that_can_crash_sqlite_ends_no_server_on_the_current_one(make_instance, current_server):
    instance = make_instance()
    instance.env = {"SEALITE_SERVER": current_server}
    with instance.start():
        reader = add_user(instance, "reader", "read-only")
        with contextlib.closing(sealite.connect(reader)) as db:
            with pytest.raises(sealite.Error, match="JSON path too deep"):
                db.execute("select json_set('{}', '$' || ?, 1)", (".a" * 10_000,))
            ((deepest,),) = db.execute("select json_set('{}', '$' || ?, 1)", (".a" * 990,))
            assert deepest == '{"a":' * 990 + "1" + "}" * 990
            define(instance, "twice(n integer) as select :n; select 2 * :n")
            assert instance.sql("call twice('21')") == [(42,)]
            # This build of SQLite would allow a depth of 10,000.
            with pytest.raises(sealite.Error, match=r"maximum depth 1000\b"):
                db.execute("select x" + " + x" * 9990 + " from (select 1 x)")

"""`--counter tpm:...` and the charter's pin of a TPM."""

from pathlib import Path

import pytest

from sealite._settings import Settings
from sealite.errors import ConfigurationError
from sealite_manifest.counter_setup.tpm import Tpm
from sealite_manifest.counters.tpm import TpmPin
from support.command import run_sealite
from support.tpm import Swtpm

PIN = {"index": "0x01000042", "key_handle": "0x81000001", "key_name": "000b" + "ab" * 32}


@pytest.mark.parametrize(
    ("uri", "location"),
    [
        ("tpm:swtpm", "tpm:swtpm:host=127.0.0.1,port=2321"),
        ("tpm:swtpm:port=7,host=localhost", "tpm:swtpm:host=127.0.0.1,port=7"),
        ("tpm:swtpm:host=0::1?index=1000042", "tpm:swtpm:host=::1,port=2321"),
        ("tpm:device", "tpm:device:/dev/tpmrm0"),
        ("tpm:device:/dev/tpmrm1?key=0x81010001&index=0x01000042", "tpm:device:/dev/tpmrm1"),
    ],
)
def test_the_enclave_is_given_the_tcti_alone_and_in_full(uri, location):
    tpm = Tpm.parse(uri)
    assert tpm.location == location
    assert Tpm.parse(tpm.uri) == tpm


@pytest.mark.parametrize(
    ("uri", "complaint"),
    [
        ("tpm:", "use tpm:swtpm:host=ADDRESS,port=PORT or tpm:device:/dev/tpmrm0"),
        ("tpm:cmd:true", "not one that the enclave speaks"),
        ("tpm:libtss2-tcti-swtpm.so.0", "not one that the enclave speaks"),
        ("tpm:device:/dev/tpm0", "resource manager"),
        ("tpm:swtpm:host=tpm.example", "numeric address"),
        ("tpm:swtpm:port=65536", "port must be from 1 to 65535"),
        ("tpm:swtpm:port=1,port=2", "port is given twice"),
        ("tpm:swtpm:path=socket", "use host or port"),
        ("tpm:swtpm?handle=1", "use key or index"),
        ("tpm:swtpm?index=0x81000001", "index must be from 0x01000000 to 0x01ffffff"),
        ("tpm:swtpm?key=", "key must be from 0x81000000"),
    ],
)
def test_a_mistake_in_the_uri_is_named(uri, complaint):
    with pytest.raises(ConfigurationError, match=complaint):
        Tpm.parse(uri)


def test_a_mistake_is_wrong_usage_and_makes_nothing(tmp_path):
    assert run_sealite("dev", tmp_path / "new", "--counter", "tpm:mssim").returncode == 2
    assert not (tmp_path / "new").exists()


def test_a_new_instance_needs_its_tpm(make_instance, tmp_path):
    instance = make_instance()
    with Swtpm(tmp_path / "tpm") as tpm:
        tpm.stop()
        assert instance.try_start("--counter", tpm.uri) == 13
    assert f"{tpm.uri} is unreachable" in instance.log


def load_pin(**changes):
    return TpmPin.load(Settings(Path("charter.toml"), PIN | changes, TpmPin.fields))


def test_the_pin_has_the_documented_layout():
    assert load_pin().document() == PIN
    assert load_pin().compile().hex() == "01000042" + "81000001" + PIN["key_name"]


@pytest.mark.parametrize(
    "change", [{"index": "0x42"}, {"key_handle": "0x80000000"}, {"key_name": "0004" + "ab" * 32}]
)
def test_a_mistake_in_the_pin_is_named(change):
    with pytest.raises(ConfigurationError, match=f"{next(iter(change))} must be"):
        load_pin(**change)

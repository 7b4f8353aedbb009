"""Each rule for a rendered manifest can fail. None of this needs Gramine."""

import re
import tomllib
from pathlib import Path

import pytest

from sealite._installation import manifest_template
from sealite_manifest import lint

SOUND = """
libos.entrypoint = "/sealite-server"
loader.argv = ["sealite-server", "sgx"]
loader.env = { SEALITE_LISTEN = { passthrough = true }, SEALITE_COUNTER = "file:/counter" }
fs.root.type = "tmpfs"
fs.mounts = [
  { path = "/sealite-server", uri = "file:sealite-server" },
  { path = "/lib/libz.so", uri = "file:lib/libz.so" },
  { path = "/data", uri = "file:data" },
  { path = "/counter", uri = "file:counter" },
]
sys.disallow_subprocesses = true
sgx.debug = false
sgx.remote_attestation = "dcap"
sgx.allowed_files = ["file:data/", "file:counter"]
sgx.trusted_files = [
  { uri = "file:sealite-server", sha256 = "01" },
  { uri = "file:lib/libz.so", sha256 = "02" },
]
"""
PASSTHROUGH = {"passthrough": True}
FAULTS = [
    ("loader.insecure__use_cmdline_argv", True),
    ("loader.insecure__use_host_env", True),
    ("sys.insecure__allow_eventfd", True),
    ("sys.debug__mock_syscalls", []),
    ("sys.experimental__enable_flock", True),
    ("loader.argv_src_file", "file:argv"),
    ("loader.env_src_file", "file:env"),
    ("loader.log_file", "log"),
    ("loader.log_level", "trace"),
    ("sgx.debug", True),
    ("sgx.enable_stats", True),
    ("sgx.file_check_policy", "allow_all_but_log"),
    ("sgx.profile", {"enable": "all"}),
    ("sgx.seal_key", {"flags_mask": "0x0"}),
    ("sgx.vtune_profile", True),
    ("sys.allowed_ioctls", [{"request_code": 1}]),
    ("libos.entrypoint", "/data/program"),
    ("loader.argv", ["sealite-server", "simulated"]),
    ("loader.argv", None),
    ("fs.root.type", None),
    ("sys.disallow_subprocesses", False),
    ("sgx.remote_attestation", "none"),
    ("loader.env.LD_PRELOAD", PASSTHROUGH),
    ("loader.env.SEALITE_COUNTER", PASSTHROUGH),
    ("sgx.allowed_files", ["file:./"]),
    ("sgx.allowed_files", ["file:data/", "file:charter.bin"]),
    ("sgx.allowed_files", ["dev:/dev/tpmrm0"]),
    ("fs.mounts", [{"path": "/dev/attestation", "uri": "file:data"}]),
    ("fs.mounts", [{"path": "/charter.bin", "uri": "file:data/charter.bin"}]),
    ("fs.mounts", [{"path": "/lib/libc.so.6", "uri": "file:counter"}]),
    ("fs.mounts", [{"path": "/data", "uri": "file:data", "type": "untrusted_shm"}]),
]


def problems(manifest):
    return lint.problems(manifest, "sgx", Path("counter"), None)


def test_a_sound_manifest_passes():
    assert problems(tomllib.loads(SOUND)) == []


@pytest.mark.parametrize(("name", "value"), FAULTS)
def test_a_fault_is_named(name, value):
    manifest = table = tomllib.loads(SOUND)
    *parents, key = name.split(".")
    for parent in parents:
        table = table[parent]
    table[key] = value
    (problem,) = problems(manifest)
    assert problem.startswith(f"{name} ")


def test_a_trusted_file_needs_its_digest():
    (problem,) = problems(tomllib.loads(SOUND.replace(', sha256 = "02"', "")))
    assert "/lib/libz.so a file that is not measured" in problem


def test_a_tpm_takes_the_place_of_the_counters_file():
    text = SOUND.replace("file:counter", "dev:/dev/tpmrm0").replace('"/counter"', '"/dev/tpmrm0"')
    manifest = tomllib.loads(text.replace('"file:/counter"', "{ passthrough = true }"))
    assert lint.problems(manifest, "sgx", None, Path("/dev/tpmrm0")) == []
    assert len(lint.problems(manifest, "sgx", None, None)) == 2


def test_the_template_passes_through_what_the_rules_call_harmless():
    names = re.findall(r"^(\w+) = \{ passthrough", manifest_template().read_text(), re.MULTILINE)
    assert tuple(names) == lint.HARMLESS_VARIABLES

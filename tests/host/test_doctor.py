"""`sealite doctor`, on directories that imitate a host's root."""

import contextlib
import os
import re
import shutil
from pathlib import Path

import pytest

from sealite_launcher import doctor
from support.deployment import sealite_here

GRAMINE = 'LIBPAL_PATH=/usr/lib/libpal.so\necho "Gramine {} (0d1a4b)"\n'
FLAGS = "flags\t\t: fpu aes pclmulqdq avx2 fma xsave rdrand fsgsbase sgx sgx_lc\n"
EPC = "sys/devices/system/node/node0/x86/sgx_total_bytes"
BUNDLES = "opt/intel/sgx-aesm-service/aesm/bundles"
QCNL = "etc/sgx_default_qcnl.conf"
PROVIDER = "usr/lib/x86_64-linux-gnu/libdcap_quoteprov.so.1"
READY = {
    "proc/cpuinfo": FLAGS,
    "proc/mounts": "udev /dev devtmpfs rw,nosuid 0 0\ndevpts /dev/pts devpts rw,noexec 0 0\n",
    "proc/sys/kernel/osrelease": "4.18.0-553.el8",  # With the driver backported.
    "proc/sys/vm/mmap_min_addr": "65536\n",
    "dev/sgx_enclave": "",
    "dev/sgx_provision": "",
    EPC: f"{2 << 30}\n",
    EPC.replace("node0", "node1"): f"{2 << 30}\n",
    "etc/aesmd.conf": "",
    "run/aesmd/aesm.socket": "",
    f"{BUNDLES}/libecdsa_quote_service_bundle.so": "",
    f"{BUNDLES}/libquote_ex_service_bundle.so": "",
    PROVIDER: "",
    QCNL: '{\n  // Where certificates come from\n  "pccs_url": "https://pccs.example/v4/"\n}',
    "usr/bin/gramine-sgx": GRAMINE.format("1.9"),
}
NO_EPC = dict.fromkeys(name for name in READY if name.startswith("sys/"))
CHRONY = {"proc/412/comm": "chronyd\n", "etc/chrony/chrony.conf": "# makestep 1 -1\nmakestep 1 3\n"}
WAIT = {"etc/systemd/system/multi-user.target.wants/chrony-wait.service": ""}
FAULTS = {
    "timesyncd": ({"proc/7/comm": "systemd-timesyn\n"}, "warning", "systemd-timesyncd can step"),
    "ntpd": ({"proc/7/comm": "ntpd\n"}, "warning", "Install chrony"),
    "early-start": (CHRONY, "warning", "enable chrony-wait"),
    "makestep": (
        CHRONY | WAIT | {"etc/chrony/conf.d/cloud.conf": "makestep 1.0 -1\n"},
        "warning",
        "Give makestep a limit",
    ),
    "no-sgx": ({"proc/cpuinfo": FLAGS.replace(" sgx ", " ")}, "missing", "lacks sgx\n"),
    "no-flc": ({"proc/cpuinfo": FLAGS.replace("sgx_lc", "")}, "missing", "lacks sgx_lc"),
    "no-pclmul": ({"proc/cpuinfo": FLAGS.replace("pclmulqdq", "")}, "missing", "lacks pclmulqdq"),
    "no-fma": ({"proc/cpuinfo": FLAGS.replace("fma", "fma4")}, "missing", "lacks fma"),
    "old-kernel": ({"dev/sgx_enclave": None}, "missing", "to 5.11 or later"),
    "no-driver": (
        {"dev/sgx_enclave": None, "proc/sys/kernel/osrelease": "6.1.0"},
        "missing",
        "CONFIG_X86_SGX",
    ),
    "no-provision": ({"dev/sgx_provision": None}, "warning", "available to aesmd"),
    "noexec": ({"proc/mounts": "udev /dev devtmpfs rw,noexec 0 0"}, "missing", "remount,exec"),
    "min-addr": ({"proc/sys/vm/mmap_min_addr": "131072"}, "missing", "mmap_min_addr=65536"),
    "small-epc": ({EPC: "0"}, "warning", "2048 MiB, for an enclave of 4096 MiB"),
    "no-epc": (dict.fromkeys(NO_EPC, "0"), "missing", "PRMRR"),
    "unknown-epc": (NO_EPC, "warning", "is-sgx-available"),
    "aesm-stopped": ({"run/aesmd/aesm.socket": None}, "missing", "--now aesmd"),
    "no-aesm": ({"run/aesmd/aesm.socket": None, "etc/aesmd.conf": None}, "missing", "Install"),
    "no-plugin": ({f"{BUNDLES}/libquote_ex_service_bundle.so": None}, "warning", "quote-ex"),
    "no-provider": ({PROVIDER: None}, "missing", "libsgx-dcap-default-qpl"),
    "no-qcnl": ({QCNL: None}, "missing", "sets no pccs_url"),
    "no-url": ({QCNL: '{\n  // "pccs_url": "https://pccs.example"\n}'}, "missing", "no pccs_url"),
    "no-gramine": ({"usr/bin/gramine-sgx": None}, "missing", "Install Gramine 1.9"),
    "old-gramine": ({"usr/bin/gramine-sgx": GRAMINE.format("1.4")}, "warning", "untested"),
    "wrapper": ({"usr/bin/gramine-sgx": "exec other"}, "warning", "does not tell"),
}


def make_root(root, changes=None):
    for name, content in (READY | (changes or {})).items():
        if content is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(content)
            (root / name).chmod(0o755)
    return root


def examine(root, *arguments, status):
    return sealite_here(
        "doctor", "--root", root, *arguments, env={"PATH": "/usr/bin"}, status=status
    )


def complaints(report):
    return re.findall(r"^(?:missing|warning)", report, re.MULTILINE)


@pytest.mark.parametrize("qcnl", [READY[QCNL], "PCCS_URL=https://pccs.example/v4/"], ids=len)
def test_a_ready_host_passes(tmp_path, qcnl):
    report = examine(make_root(tmp_path, {QCNL: qcnl}), status=0)
    assert complaints(report) == []
    assert "https://pccs.example/v4/ " in report


def test_a_clock_that_is_stepped_only_before_the_server_starts_passes(tmp_path):
    report = examine(make_root(tmp_path, CHRONY | WAIT), status=0)
    assert complaints(report) == []
    assert "chrony only slews" in report


@pytest.mark.parametrize("fault", FAULTS)
def test_each_lack_is_named_alone(tmp_path, fault):
    changes, verdict, text = FAULTS[fault]
    report = examine(make_root(tmp_path, changes), status=int(verdict == "missing"))
    assert complaints(report) == [verdict]
    assert text in report


def test_an_empty_root_lacks_everything_at_once(tmp_path):
    assert complaints(examine(tmp_path, status=1)).count("missing") == 6


@contextlib.contextmanager
def unprivileged():
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_device_that_the_user_cannot_open(tmp_path, monkeypatch):
    root = make_root(tmp_path / "root")
    (root / "dev/sgx_enclave").chmod(0o444)
    monkeypatch.chdir(root)
    with unprivileged():
        findings = {finding.subject: finding for finding in doctor.examine(Path(), None)}
    assert findings["Driver"].verdict == "missing"
    assert "usually sgx" in findings["Driver"].step


def test_a_changed_build_is_noticed(deployment, tmp_path):
    build = deployment.build(deployment.charter("alice"))
    assert "simulates SGX" in examine(tmp_path, build, status=0)
    (build / "charter.bin").write_bytes(b"other")
    (build / "sealite-server").unlink()
    assert "unreadable: sealite-server, charter.bin" in examine(tmp_path, build, status=1)


def test_a_build_asks_for_its_own_gramine_and_tpm(deployment, tmp_path):
    build = deployment.build(deployment.charter("alice"))
    record = (build / "build.toml").read_text().replace('"native"', '"gramine-sgx"')
    record = record.replace("[inputs]", 'tpm_device = "/dev/tpmrm0"\n[inputs]\ngramine = "1.9 (f)"')
    record += f'[[inputs.files]]\npath = "/usr/lib/libpal.so"\nsha256 = "{"0" * 64}"\n'
    (build / "build.toml").write_text(record)
    report = examine(make_root(tmp_path / "root", {"usr/lib/libpal.so": ""}), build, status=1)
    assert complaints(report) == ["missing"] * 3
    for text in ("Install Gramine 1.9 (f)", "under the same prefix", "/dev/tpmrm0 does not exist"):
        assert text in report


def test_the_enclave_is_as_large_as_its_build_says(deployment, tmp_path):
    build = deployment.build(deployment.charter("alice"))
    record = build / "build.toml"
    text = record.read_text().replace('"native"', '"gramine-sgx"')
    record.write_text(text.replace("[inputs]", '[inputs]\ngramine = "1.9 (0d1a4b)"'))
    root = make_root(tmp_path / "root", {EPC: "0"})
    for size, finding in (
        ("2G", "ok       EPC: 2048 MiB\n"),
        ("8192M", "warning  EPC: 2048 MiB, for an enclave of 8192 MiB\n"),
    ):
        (build / "sealite.manifest").write_text(f'[sgx]\nenclave_size = "{size}"\n')
        assert finding in examine(root, build, status=0)


@pytest.mark.skipif(not shutil.which("gramine-direct"), reason="gramine-direct is not on PATH")
def test_a_real_gramine_matches_its_build(deployment):
    build = deployment.build(deployment.charter("alice"), runtime="gramine-direct")
    assert "ok       Gramine: " in sealite_here("doctor", build)

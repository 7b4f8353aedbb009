"""A host that lies to the enclave about what it is, and about what it runs on."""

import pytest

import sealite
from sealite_launcher.simulated.platform import Platform
from sealite_manifest.build import Build
from support.builds import rebuilt_server, stand_in_server
from support.site import ROWS, Site

MRENCLAVE = slice(112, 144)


def forge_quotes(monkeypatch, measurement):
    """Edit each quote that binds no key. A client would see the broken signature on any other."""
    honest = Platform.quote

    def quote(platform, report_data):
        made = bytearray(honest(platform, report_data))
        if not any(report_data):
            made[MRENCLAVE] = measurement
        return bytes(made)

    monkeypatch.setattr(Platform, "quote", quote)


@pytest.mark.parametrize("server", [rebuilt_server, stand_in_server], ids=["simulated", "sgx"])
def test_a_forged_quote_does_not_bring_back_a_retired_build(server, tmp_path, monkeypatch):
    with Site(tmp_path / "site", "alice") as site:
        retired, current = (
            site.deployment.build(site.charter, server=server(tmp_path / name))
            for name in ("retired", "current")
        )
        site.build = retired
        site.create()
        outdated = site.new_profiles(site.machine, site.database_id)

        # A build that believed this would sign key slots which approve the retired one.
        with monkeypatch.context() as patch:
            forge_quotes(patch, Build.load(retired).measurement)
            site.machine.start(current)
            site.run("alice", "upgrade", current)
            site.sql("insert into t values (3, 'later')")
        updated, site.profiles = site.profiles, outdated

        assert site.machine.start(retired) == "locked"
        assert "retired" in site.run("alice", "unlock", status=15)
        with pytest.raises(sealite.LockedError):
            site.rows()

        site.profiles = updated
        assert site.machine.start(current) == "serving"
        assert site.rows() == [*ROWS, (3, "later")]


def test_hiding_an_instruction_does_not_change_the_math_functions(tmp_path):
    """The tunable has the same effect on the C library as a bit that CPUID leaves out.

    A server that started under it would not find some of these rows in their index.
    """
    with Site(tmp_path / "site", "alice") as site:
        site.build = site.deployment.build(site.charter, server=stand_in_server(tmp_path / "sgx"))
        site.create()
        site.sql("create table n as select value / 1000.0 as x from generate_series(1, 2000)")
        site.sql("create index sines on n(sin(x), exp(x))")

        for feature in "FMA", "AVX2":
            hidden = {"GLIBC_TUNABLES": f"glibc.cpu.hwcaps=-{feature}"}
            with pytest.raises(sealite.AttestationError, match="AVX2 and FMA"):
                site.machine.start(site.build, env=hidden)

        assert site.machine.start(site.build) == "serving"
        assert site.sql("pragma integrity_check") == [("ok",)]

"""Choosing concurrent transactions changes nothing in the oblivious and multi-party modes."""

import pytest

from sealite import Profile
from support.parties import NOTES, Parties
from support.raw_client import NATIVE, RawClient, not_authorized
from support.rival import CONCURRENT, READ, WRITE, Rival
from support.tpm import Swtpm


def test_an_oblivious_database_stays_one_at_a_time(make_instance):
    with (
        make_instance().start("--oblivious") as instance,
        Rival(instance) as rival,
        RawClient(instance.load_profile(), NATIVE | CONCURRENT) as client,
    ):
        rival.start_afresh()
        for begin in "begin", "begin concurrent":
            for statement in f"{begin}; {READ}", WRITE:
                client.ask(statement).check()
                assert not rival.finds_the_turn_free()
            client.ask("commit").check()
        assert rival.numbers == [0, 2, 0]


@pytest.mark.long
def test_a_party_cannot_take_back_a_call(tmp_path):
    with Swtpm(tmp_path / "tpm") as tpm, Parties(tmp_path / "site", tpm.uri).create() as site:
        with RawClient(Profile.load(site.profiles["mallory"]), NATIVE | CONCURRENT) as client:
            for begin, end in ("begin", "rollback"), ("begin concurrent", "commit"):
                client.ask(f"{begin}; call add('{end}')").check()
                site.sql("call add('between')")
                with not_authorized():
                    client.ask("delete from notes").check()
                client.ask(end).check()
        assert site.notes() == [*NOTES, ("rollback",), ("between",), ("commit",), ("between",)]

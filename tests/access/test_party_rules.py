"""In multi-party mode every failed call leaves a trace, and no party changes a setting."""

import pytest

from sealite import Profile, admin
from support import CHECKOUT
from support.audit import AuditTrail
from support.counter_services import counter_service
from support.deployment import Deployment
from support.raw_client import POSTGRES, RawClient, not_authorized

RULES = CHECKOUT / "examples" / "auction" / "rules.toml"
PARTIES = ("seller", "alice")


@pytest.fixture(scope="module")
def profiles(tmp_path_factory):
    """Each party's profile for the auction in examples/, whose procedures ask for no trace."""
    folder = tmp_path_factory.mktemp("auction")
    with counter_service("tpm", folder / "counter") as service, Deployment(folder) as deployment:
        charter = deployment.charter(*PARTIES, threshold=2, counter=service.uri, parties=RULES)
        build = deployment.build(charter)
        host = deployment.host().start(build, "--counter", service.uri)
        for name in PARTIES:
            database_id = admin.create(deployment.profile(build, name, host)).database_id
        yield {
            name: Profile.load(deployment.profile(build, name, host, database_id))
            for name in PARTIES
        }


@pytest.mark.parametrize(
    ("call", "procedure"), [("result()", "result"), ("close()", "close"), ("bid(-1)", "bid")]
)
def test_the_others_see_a_failed_call(profiles, call, procedure):
    trail = AuditTrail(profiles["seller"])
    with RawClient(profiles["alice"], POSTGRES) as client:
        assert client.ask(f"call {call}").error
        assert trail.take() == [("alice", "call failed", procedure)]


def test_but_no_call_that_succeeded_or_never_ran(profiles):
    trail = AuditTrail(profiles["seller"])
    with RawClient(profiles["alice"], POSTGRES) as client:
        assert client.run("call bid(5); call my_bid()") == [("5",)]
        for call in "missing()", "bid('much')", "bid()":
            assert client.ask(f"call {call}").error
    assert trail.take() == []


@pytest.mark.parametrize("value", ["ON", "OFF"])
def test_no_party_sets_foreign_keys(profiles, value):
    with RawClient(profiles["seller"], POSTGRES) as client, not_authorized("multi-party"):
        client.run(f"SEALITE SET foreign_keys {value}")

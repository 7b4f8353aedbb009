"""One server and one proxy for a module."""

from dataclasses import replace

import pytest

from support.proxy import Proxy
from support.relay import Relay
from support.site import Site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("proxied") / "site", "alice").create() as created:
        # The proxy has a profile of its own, so that a test can change it and still look directly.
        (profile,) = created.new_profiles(created.machine, created.database_id).values()
        created.profiles["proxy"] = profile
        yield created


@pytest.fixture(scope="module")
def proxy(site):
    with Proxy(site.profiles["proxy"]).start("--wait=100") as started:
        yield started
    assert "Traceback" not in started.log


@pytest.fixture
def change_profile(site):
    """Changes settings of the proxy's profile, until the test ends."""
    file, profile = site.profiles["proxy"], site.profile()
    yield lambda **changes: replace(profile, **changes).save(file)
    profile.save(file)


@pytest.fixture
def relayed(site, proxy, change_profile):
    """A client whose session passes a host that can lose replies, and that host."""
    host = Relay(site.profile().port)
    change_profile(port=host.port)
    with proxy.connect() as db:
        yield db, host

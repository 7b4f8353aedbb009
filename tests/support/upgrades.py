"""What the tests of planned upgrades and of `sealite accept` add to a Site."""

import shlex

from sealite_manifest.build import Build
from support.builds import rebuilt_server


def another_build(site, name):
    """A build of the site's charter with a measurement of its own."""
    return site.deployment.build(site.charter, server=rebuilt_server(site.directory / name))


def measured(build):
    return Build.load(build).measurement


def add_user(site, name):
    """A writer, whose profile joins the site's."""
    site.profiles[name] = file = site.directory / name / "profile.toml"
    site.run(site.owners[0], "user", "add", name, "--role", "read-write", "--output", file)


def handed_on(printed):
    """The arguments of the last command that an owner was told to hand on."""
    line = printed.rpartition("For every other profile: sealite ")[2].partition("\n")[0]
    assert line.startswith("accept "), printed
    return shlex.split(line)

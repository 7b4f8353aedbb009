"""examples/django under gunicorn."""

import sys

from support.restart_under_load import check_restart_under_load
from support.users import add_user


def test_it_carries_on_through_a_restart(project, native_instance):
    add_user(native_instance, "deploy", "migrate").save(project.directory / "deploy.toml")
    project.env["SEALITE_PROFILE"] = "deploy.toml"
    assert "Applying notes.0001_initial... OK" in project.manage("migrate")

    project.env["SEALITE_PROFILE"] = native_instance.profile  # It follows the server's port.
    gunicorn = [sys.executable, "-m", "gunicorn"]
    check_restart_under_load(native_instance, gunicorn, env=project.env, cwd=project.directory)

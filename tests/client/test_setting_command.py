"""What `sealite setting` and `Admin.set_setting` send, and what they refuse before sending."""

import sys

import pytest

import sealite
from sealite import _messages
from sealite._session import Session
from sealite.admin import Admin
from sealite_command import main
from support.command import run_sealite
from support.deployment import sealite_here


@pytest.mark.parametrize(
    ("arguments", "request_text", "reply_query", "printed"),
    [
        ([], "SETTINGS", "select 'foreign_keys', 'off'", "foreign_keys off\n"),
        (
            ["foreign_keys"],
            "SETTINGS",
            "values ('a', 'b'), ('foreign_keys', 'on')",
            "foreign_keys on\n",
        ),
        (["foreign_keys", "on"], "SET foreign_keys ON", "select 1 where 0", "foreign_keys on\n"),
        (["foreign_keys", "OFF"], "SET foreign_keys OFF", "select 1 where 0", "foreign_keys off\n"),
    ],
)
def test_the_request_and_the_output(
    shared_instance, monkeypatch, capsys, arguments, request_text, reply_query, printed
):
    """The request is swapped for a query, so that the test chooses the rows of the reply."""
    exchange, sent = Session.exchange, []

    def swapped(session, request, **options):
        if b"SEALITE " not in request:  # The start of the session.
            return exchange(session, request, **options)
        sent.append(request)
        return exchange(session, _messages.query(reply_query), **options)

    monkeypatch.setattr(Session, "exchange", swapped)
    command = ["sealite", "setting", *arguments, "--profile", str(shared_instance.profile)]
    monkeypatch.setattr(sys, "argv", command)
    assert main() == 0
    assert sent == [_messages.query(f"SEALITE {request_text}")]
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize("arguments", [[], ["foreign_keys", "on"]])
def test_a_server_without_settings_is_named_as_too_old(shared_instance, monkeypatch, arguments):
    """The first release answers these commands as every server answers one that it lacks."""
    query = _messages.query
    monkeypatch.setattr(_messages, "query", lambda sql: query(sql.replace(" SET", " UNHEARD")))
    printed = sealite_here("setting", *arguments, "--profile", shared_instance.profile, status=1)
    assert "the server's build is older than this client" in printed
    assert "`sealite upgrade`" in printed


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("foreign_key", "on", "no setting 'foreign_key'"),
        ("foreign_keys", "on; select 1", "is 'on' or 'off'"),
        ("foreign_keys", True, "is 'on' or 'off'"),
    ],
)
def test_the_library_names_a_mistake(shared_instance, name, value, complaint):
    with (
        Admin(shared_instance.profile) as admin,
        pytest.raises(sealite.ProgrammingError, match=complaint),
    ):
        admin.set_setting(name, value)


@pytest.mark.parametrize("arguments", [["foreign_key"], ["foreign_keys", "yes"]])
def test_the_command_names_a_mistake(arguments):
    result = run_sealite("setting", *arguments)
    assert result.returncode == 2
    assert f"invalid choice: '{arguments[-1]}'" in result.stderr

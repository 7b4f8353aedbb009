"""Following the audit record of a running server."""

from sealite.admin import Admin


class AuditTrail:
    def __init__(self, profile):
        self._profile = profile
        self._seen = 0
        self.take()

    def take(self):
        """The actor, act and detail of each entry since the last time."""
        with Admin(self._profile) as admin:
            acts = admin.audit()[self._seen :]
        self._seen += len(acts)
        return [(act.actor, act.act, act.detail) for act in acts]

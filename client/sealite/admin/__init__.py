"""What owners do to a database: from its creation to its restore, and its users and procedures."""

from sealite.admin._backup_file import Backup, verify_backup
from sealite.admin._birth import Outcome, create, restore
from sealite.admin._commands import Act, Admin, Charter, Progress, Status, UnrecordedWarning, User
from sealite.admin._recovery import unlock, upgrade
from sealite.admin._users import ROLES, compile_rights
from sealite.admin._waiting import WaitingUpgrade

__all__ = [
    "ROLES",
    "Act",
    "Admin",
    "Backup",
    "Charter",
    "Outcome",
    "Progress",
    "Status",
    "UnrecordedWarning",
    "User",
    "WaitingUpgrade",
    "compile_rights",
    "create",
    "restore",
    "unlock",
    "upgrade",
    "verify_backup",
]

"""What owners do to a database: create, unlock, upgrade, back up, restore and rekey it."""

from sealite.admin._backup_file import Backup, verify_backup
from sealite.admin._birth import Outcome, create, restore
from sealite.admin._commands import Act, Admin, Charter, Progress, Status
from sealite.admin._recovery import unlock, upgrade

__all__ = [
    "Act",
    "Admin",
    "Backup",
    "Charter",
    "Outcome",
    "Progress",
    "Status",
    "create",
    "restore",
    "unlock",
    "upgrade",
    "verify_backup",
]

"""What an import has to say."""

from dataclasses import dataclass, field


@dataclass
class Report:
    rows: int = 0
    """Inserted, changed or deleted."""
    columns: dict[str, str] = field(default_factory=dict)
    """If a CSV file made a new table, the type of each column."""
    notes: list[str] = field(default_factory=list)
    """Whatever was skipped, or read in a way that the user should know of."""

"""What the parts share: rounds, checks, servers and the report."""

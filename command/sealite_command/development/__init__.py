"""The development instance, which is its own builder, host, platform and owner."""

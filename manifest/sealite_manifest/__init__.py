"""What runs wherever the enclave is built: the charter, the build, its measurement and signing."""

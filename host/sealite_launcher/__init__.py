"""What runs on the host, outside the enclave. The enclave trusts none of it."""

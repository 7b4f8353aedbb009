"""TPC-B, TATP and TPC-C, and the server on plain files that they are compared with."""

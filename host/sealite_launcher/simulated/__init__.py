"""A stand-in for SGX hardware and Intel's services, with their formats and none of the safety."""

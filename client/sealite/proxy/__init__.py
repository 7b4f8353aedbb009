"""`sealite proxy`: serves a profile's database to programs on this machine that cannot attest."""

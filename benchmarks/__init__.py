"""Sealite's benchmarks. docs/reference/benchmarks.md gives the method."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
BUILD = CHECKOUT / "build"
TOOLS = BUILD / "bench-tools"  # Made by mk/bench.mk.

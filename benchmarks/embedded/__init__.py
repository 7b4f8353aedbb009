"""The workload, the drivers and the contenders of the embedded comparison."""

"""Each module is one part: `run(options)` yields its figures as it measures them."""

"""An owner's tools for a counter: they read its URI, find its pin, and load its credentials."""

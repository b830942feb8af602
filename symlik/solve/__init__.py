"""Starts, the one Newton step, and the diagnosis of where it ended."""

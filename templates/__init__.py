"""Jinja templates. They lay code out and decide nothing."""

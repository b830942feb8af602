"""Checked data, designs, and the sweep that sums the likelihood over rows."""

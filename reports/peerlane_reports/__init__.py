"""Draws Peerlane's result files as HTML pages, and runs sweeps."""

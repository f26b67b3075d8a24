"""Unattended runs: job files, what is remembered between runs, reports, and stopping."""

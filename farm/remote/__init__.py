"""Runs on a cluster that this machine is no node of, through Ray's Jobs API. docs/remote.md has the design."""

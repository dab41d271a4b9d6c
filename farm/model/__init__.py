"""Frozen types and fact tables that every layer shares. No I/O."""

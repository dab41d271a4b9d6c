"""Turns a failure into something that can leave farm: a script that needs only torch, and a bench line."""

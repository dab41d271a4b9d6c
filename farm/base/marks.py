"""Holds the signs between a supervisor and its child that are not messages.

They are kept apart from `child/protocol.py`, so that a child can be started before pydantic has loaded.
"""

# A child prints this before each task, so that one case's output is never attributed to another.
NEW_TASK_MARK = b"\0farm: next task\0"
FORK = "fork"  # the line that asks a template for a new child

"""From suite files to a plan."""

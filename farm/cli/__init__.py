"""The command line: one thin file per command. Each imports late, to keep `--help` quick."""

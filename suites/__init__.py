"""The built-in suites, installed as the package `farm.builtin_suites`."""

"""This module holds the default settings.

They are kept apart from the types that use them, so that `--help` can show them without loading pydantic.
"""

SEED = 0
MAX_ELEMENTS_TO_CHECK = 4096
REPEAT = 1
TIME_BUDGET_S = 1.0
TIMEOUT_S = 120.0
COMPILE_TIMEOUT_S = 600.0
# This is twice the 256 MiB cache that an MI300 has behind its L2, so timed operands cannot stay in it.
ROTATING_MIB = 512
# Simulated devices share one machine's memory and their times mean nothing, so they rotate through less.
SIMULATED_ROTATING_MIB = 8
LOCAL = "local"  # the address of this machine's own devices, without Ray
# If the node's environment left TunableOp on, it would pick the kernels in place of the path under test.
BUILTIN_ENVIRONMENT = {"PYTORCH_TUNABLEOP_ENABLED": "0"}
RUNS_DIR = "farm-runs"
BLAME_BUDGET = 25
EXPLAIN_BUDGET_S = 60.0
NODE_TIMEOUT_S = 45.0
# How long to try a head that has not answered yet, which may be a wrong address, and one that stops answering.
CONNECT_S = 60.0
RECONNECT_S = 300.0
SLOWER_THAN_PERCENT = 20.0
THRESHOLD_PERCENT = 5.0

# A note with these words gives the values that were taken for what a table leaves open. Reports look for them.
ASSUMED = "where it does not say, farm assumed"

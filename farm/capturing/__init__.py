"""This package captures the GEMMs of a PyTorch program as a suite. `farm/hook/` runs inside the program."""

"""This package runs inside a captured program, where it counts the calls of PyTorch's GEMM operators.

The program's Python may be as old as 3.9, and may have torch but neither farm nor farm's dependencies. So these modules
import only the standard library, torch and each other, by relative imports. `startup/sitecustomize.py` loads them.
"""

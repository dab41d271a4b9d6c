"""As much of AMD's package as makes Ray take a node's FAKE_GPUS for AMD's, and mask them as such."""

import os
from types import SimpleNamespace

AmdSmiInitFlags = AmdSmiMemoryType = SimpleNamespace(INIT_AMD_GPUS=0)
AmdSmiLibraryException = RuntimeError
amdsmi_init = amdsmi_shut_down = lambda *flags: None


def amdsmi_get_processor_handles():
    return os.environ["FAKE_GPUS"].split(",")


def amdsmi_get_gpu_id(handle):
    return 0x74A1

# One image for the head, the workers and the CronJobs, since their Ray, Python and farm must match.
#   docker build -f deploy/Dockerfile --build-arg BASE=... -t REGISTRY/farm:TAG .
# The base brings what is under test: torch and its libraries, ROCm or CUDA, on Python 3.11 or later.
ARG BASE=rocm/pytorch:rocm7.2.4_ubuntu24.04_py3.12_pytorch_release_2.10.0
FROM ${BASE}
USER root
# farm must go into the Python that has torch, even if that is the system's own, which pip refuses by default.
ARG PIP_BREAK_SYSTEM_PACKAGES=1

# Without amdsmi, Ray sees no AMD GPU. It must match the base's ROCm, which ships its source.
ARG AMDSMI=/opt/rocm/share/amd_smi
RUN if python3 -c 'import sys, torch; sys.exit(not torch.version.hip)'; then \
        python3 -c 'import amdsmi' 2>/dev/null \
        || { python3 -m pip install --no-cache-dir "${AMDSMI}" && python3 -c 'import amdsmi'; }; \
    fi

# The pin on torch makes pip fail rather than replace the build under test. Ray is the version that farm is tested with.
RUN --mount=type=bind,target=/source,rw \
    python3 -c 'from importlib.metadata import version; print("torch==" + version("torch"))' > /source/pins.txt \
    && grep '^ray==' /source/constraints.txt >> /source/pins.txt \
    && python3 -m pip install --no-cache-dir --constraint /source/pins.txt /source \
    && farm suites

RUN useradd --uid 10001 --user-group --create-home farm
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /home/farm
ENV RAY_USAGE_STATS_ENABLED=0
ENTRYPOINT []
CMD ["farm", "--help"]

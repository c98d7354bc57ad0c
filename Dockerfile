# Two targets: `api` has no torch, and `worker` runs jobs on a CPU or on GPUs.
FROM python:3.11-slim AS api
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 QUANTFRONT_HOME=/data HF_HOME=/data/hub
RUN useradd --create-home --uid 10001 quantfront && install -d -o quantfront /data
WORKDIR /app
COPY . .
RUN pip install -c constraints.txt '.[team]'
USER quantfront
CMD ["quantfront", "serve", "--host", "0.0.0.0"]

FROM api AS worker
USER root
# Triton compiles its launchers for ModelOpt's NVFP4 kernels when they are first used.
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN pip install -c constraints.txt '.[team,worker]'
USER quantfront
CMD ["quantfront", "worker"]

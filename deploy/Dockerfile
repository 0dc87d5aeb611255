# From the checkout: docker build -f deploy/Dockerfile -t voxtick .
# torch's wheel brings the CUDA libraries, and NVIDIA's container runtime the driver.
FROM python:3.11-slim-bookworm

# Triton and the CPU kernels compile on first use.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

# "[piper]" adds Piper and "[kokoro]" Kokoro. Each brings code under the GPL-3.0.
ARG EXTRAS=""
# From 2.11, torch needs driver 580 and a card from Turing on. For older ones: "torch==2.10.*".
ARG TORCH="torch>=2.10"
WORKDIR /source
COPY . .
# Unlike pip, uv obeys pyproject.toml in lifting moshi's upper bounds.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "uv>=0.10" \
    && uv pip install --system --no-cache --compile-bytecode ".${EXTRAS}" "${TORCH}" \
    && pip uninstall --yes uv \
    && useradd --uid 10001 --create-home voxtick \
    && install -d -o voxtick /cache

# Keep /cache, and a restart needs no download and no compiling.
ENV HF_HOME=/cache/huggingface XDG_CACHE_HOME=/cache TRITON_CACHE_DIR=/cache/triton \
    NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    VOXTICK_HOST=0.0.0.0 VOXTICK_LOG_FORMAT=json
# GKE mounts the driver here, and does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
VOLUME /cache
USER 10001
WORKDIR /home/voxtick
EXPOSE 8080
HEALTHCHECK --start-period=15m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/readyz')"]
# No shell in between, so that SIGTERM reaches the server and it drains.
ENTRYPOINT ["voxtick"]
CMD ["serve"]

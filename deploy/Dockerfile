# Build in the repository root: docker build -f deploy/Dockerfile -t sievework:0.2.0 .
FROM python:3.14.8-slim-bookworm

# KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=cluster
COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt "/src[$EXTRAS]" && rm -rf /src

RUN useradd --create-home --uid 1000 sievework
USER 1000
WORKDIR /home/sievework
# Without this file, Ray's head node queries cloud metadata addresses at start-up.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0

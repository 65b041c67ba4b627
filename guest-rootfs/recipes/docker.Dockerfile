# Docker inside a sandbox. Build it with: spacectl template build docker --stock docker
FROM template://seed
USER root
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    docker.io docker-cli docker-buildx docker-compose iptables && apt-get clean && usermod --append --groups docker user

# Under /sandbox, containers are limited, and frozen for a snapshot, with the rest of the sandbox.
RUN mkdir -p /etc/docker && echo '{"cgroup-parent": "/sandbox/docker"}' >/etc/docker/daemon.json
USER user

# dockerd would give a containerd of its own only seconds to start.
CMD sudo containerd & until sudo ctr version >/dev/null 2>&1; do sleep 0.2; done; \
    exec sudo dockerd --containerd /run/containerd/containerd.sock
HEALTHCHECK CMD docker info

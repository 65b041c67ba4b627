# Docker inside a sandbox. Build it with: spacectl template build docker --stock docker
FROM template://seed
USER root
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    docker.io docker-cli docker-buildx docker-compose iptables systemd dbus && apt-get clean

# With this runc, containers and builds trust the interception CA.
RUN usermod --append --groups docker user && ln -s /lib/modules/.space/trusting-runc /usr/local/sbin/runc
USER user

CMD ["/lib/systemd/systemd"]
HEALTHCHECK CMD docker info

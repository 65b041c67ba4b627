FROM ghcr.io/acme/strict-shell:1
RUN echo "$-" >/options

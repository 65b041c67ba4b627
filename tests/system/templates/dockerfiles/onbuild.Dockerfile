FROM ghcr.io/acme/onbuild:1
RUN echo after the trigger >>/triggered

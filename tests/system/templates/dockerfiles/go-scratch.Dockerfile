FROM golang:1.25 AS build
RUN mkdir -p /out/tmp && chmod 1777 /out/tmp && cp /bin/busybox /out/server && chmod 4755 /out/server

FROM scratch
COPY --from=build /out /
COPY --from=build /etc/passwd /etc/group /etc/
ENV GODEBUG=netdns=go

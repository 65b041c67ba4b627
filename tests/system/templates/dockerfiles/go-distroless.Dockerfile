FROM --platform=$BUILDPLATFORM golang:1.25 AS build
ARG TARGETOS TARGETARCH BUILDARCH
WORKDIR /src
RUN --mount=type=cache,target=/go/pkg/mod/ --mount=type=bind,target=. \
    GOOS=$TARGETOS go build >/server && echo "$TARGETOS $TARGETARCH $BUILDARCH" >>/server && chmod +x /server

FROM ghcr.io/distroless/static:nonroot
COPY --from=build /server /bin/
USER 65532:65532

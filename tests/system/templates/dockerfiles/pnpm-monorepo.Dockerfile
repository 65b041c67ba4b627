FROM node:22-alpine AS base
ENV PNPM_HOME="/pnpm"
ENV PATH="$PNPM_HOME:$PATH"

FROM base AS build
COPY . /usr/src/app
RUN --mount=type=cache,id=pnpm,target=/pnpm/store pnpm install && mkdir -p /prod/api && cp -a /usr/src/app/src /prod/api

FROM base AS test
RUN false

FROM base AS release
COPY --from=build /prod/api /prod/api
WORKDIR /prod/api

FROM test

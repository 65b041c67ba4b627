FROM rust:1 AS chef
WORKDIR /app

FROM chef AS planner
COPY . .
RUN cargo chef prepare >recipe.json

FROM chef AS builder
COPY --from=planner /app/recipe.json recipe.json
RUN cargo chef cook --release && mkdir -p target/release && cp recipe.json target/release/app

FROM ubuntu:24.04 AS runtime
COPY --link --from=builder /app/target/release/app /usr/local/bin/

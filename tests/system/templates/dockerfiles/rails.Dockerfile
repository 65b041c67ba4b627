ARG RUBY_VERSION=24.04
FROM docker.io/library/ubuntu:$RUBY_VERSION AS base
WORKDIR /rails
ENV RAILS_ENV="production" \
    # A comment may stand inside an instruction.
    BUNDLE_WITHOUT="development"

FROM base
COPY . .
RUN addgroup -g 1000 rails && adduser -D -u 1000 -G rails rails && mkdir db log && chown -R rails:rails db log
USER 1000:1000

FROM python:3.13-slim AS base
ENV POETRY_HOME=/opt/poetry \
    POETRY_VIRTUALENVS_IN_PROJECT=true
ENV PATH="$POETRY_HOME/bin:$PATH"

FROM base AS dependencies
WORKDIR /srv
COPY pyproject.toml poetry.lock* ./
RUN mkdir .venv && ln -s /bin/python .venv/python && poetry install --only main

FROM base
COPY --from=dependencies /srv/.venv /srv/.venv

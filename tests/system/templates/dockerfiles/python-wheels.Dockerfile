ARG PYTHON=3.13
FROM python:${PYTHON}-slim AS wheels
COPY requirements.txt /
RUN mkdir /wheels && pip wheel -r requirements.txt >/wheels/app.whl

FROM python:${PYTHON}-slim
RUN --mount=type=bind,from=wheels,source=/wheels,target=/wheels pip install /wheels/*.whl

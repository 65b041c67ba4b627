FROM python:3.13-slim
LABEL org.opencontainers.image.title="notebook"
MAINTAINER nobody
RUN adduser -D -u 1000 jovyan && mkdir -p /home/jovyan/work && chmod g+rwXs /home/jovyan/work
USER jovyan:root
WORKDIR /home/jovyan/work/new
RUN ["touch", "by exec form"]
STOPSIGNAL SIGINT
HEALTHCHECK --interval=3s --retries=3 CMD test -e "by exec form"

FROM ubuntu:24.04
WORKDIR /app
COPY src /app/task-deps
RUN mkdir -m 1777 /app/scratch && mkfifo /app/pipe && touch "/app/a name with spaces" /app/übung \
    && chmod 000 /app/task-deps/main.py && ln /app/übung /app/twin && ln -s /nowhere /app/dangling

FROM postgres:17
ENV POSTGRES_PASSWORD secret with spaces
COPY src/*.sql /docker-entrypoint-initdb.d/
CMD ["postgres", "-c", "fsync=off"]

FROM ubuntu:24.04 AS build
WORKDIR /workspace
RUN --mount=type=cache,target=/root/.m2,sharing=locked mvn package && mkdir target && echo jar >target/app-1.2.jar

FROM ubuntu:24.04
ARG JAR_FILE=target/*.jar
COPY --from=0 /workspace/${JAR_FILE} app.jar
ENV JAVA_OPTS="-Xmx512m -Dname='a b'"

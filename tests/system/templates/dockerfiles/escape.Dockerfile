# escape=`
FROM ubuntu:24.04
ENV FOLDER=C:\tools `
    OTHER=1
RUN echo 'a\b' `
    >/backslash

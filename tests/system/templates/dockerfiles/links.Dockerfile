FROM ubuntu:24.04
RUN mkdir -p /usr/local/share/real && ln -s /usr/local/share/real /linked
COPY link-to-requirements /followed
COPY src /linked/through
COPY --chown="1234:5678" ["a name with spaces", "/in a directory/"]

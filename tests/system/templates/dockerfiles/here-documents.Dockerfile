FROM ubuntu:24.04
ARG NAME=world
RUN <<EOF
#!/bin/awk -f
BEGIN { print "from awk" >"/by-interpreter" }
EOF
RUN <<ONE cat >/one && <<-'TWO' cat >/two
hello $NAME
ONE
	hello $NAME
	TWO
COPY --chmod=755 <<"EOF" /usr/local/bin/run
FROM template://seed
CMD "$@"
EOF

FROM ubuntu:24.04
ADD archive.tar.gz /opt/
ADD --chown=1234 requirements.txt /etc/app/
ADD --chmod=644 http://good.test/ /downloads/greeting
COPY archive.tar.gz /kept/

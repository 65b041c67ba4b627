FROM python:3.13-slim
ARG UID=1000
RUN useradd -u "${UID}" app && mkdir -p /var/www/static && chown app /var/www/static && chmod 2775 /var/www/static
COPY --chmod=0755 entrypoint.sh /entrypoint.sh
USER app
VOLUME /var/www/static
RUN echo collected >/var/www/static/index
ENTRYPOINT ["/entrypoint.sh"]
CMD ["gunicorn", "site.wsgi"]

FROM node:22-alpine
COPY --chown=node:node . /app/
USER node
WORKDIR /app
RUN touch installed && npm install

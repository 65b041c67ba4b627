FROM node:22-alpine
WORKDIR /app
COPY * ./
RUN --mount=type=secret,id=npmrc,target=/root/.npmrc,required=true wc -c </root/.npmrc >length && npm ci

FROM node:22-alpine AS build
COPY src /dist

FROM nginx:1.27
RUN rm -r /usr/share/nginx/html && mkdir /usr/share/nginx/html
COPY --from=build /dist /usr/share/nginx/html
COPY <<EOF /etc/nginx/conf.d/default.conf
server { listen 80; try_files \$uri /index.html; }
EOF

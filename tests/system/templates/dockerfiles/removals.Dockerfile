FROM nginx:1.27
RUN rm /usr/share/nginx/html/50x.html && mkdir /swapped && touch /swapped/inner /plain && ln -s /etc /link
RUN rm -r /swapped /plain /link && touch /swapped && mkdir /plain /link && touch /link/own
RUN mv /usr/share/nginx /usr/share/moved && chmod 700 /usr/share && chown 7:8 /usr/share/moved/html/index.html

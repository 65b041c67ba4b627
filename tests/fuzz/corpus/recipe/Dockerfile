ARG V=${A:-x}
FROM a:$V AS b
ENV A="b $c" D='e' \
 F=${G:+h}
RUN <<-E
	x
E
FROM b
COPY --from=b --chmod=1 ["a", "b"]
HEALTHCHECK --retries=1 CMD y
CMD ["z"]

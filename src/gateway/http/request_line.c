/* request_line.c: the first two words of an HTTP/1 request, which may arrive in any number of pieces. */
#include "gateway/http/request_line.h"

#include <ctype.h>

#include "gateway/http/head.h"

/* llhttp allows no protocol but HTTP after this method, and treats it in no special way. */
#define STAND_IN "PUT / "

/* The methods are those that a rule can name. Empty lines before a request are skipped, as RFC 9112 asks. */
static int add_to_method(RequestLine *line, char byte) {
        size_t length = strlen(line->method);

        if (length == 0 && (byte == '\r' || byte == '\n'))
                return 0;
        if (length > 0 && byte == ' ')
                line->has_method = true;
        else if (length < METHOD_MAX && (isupper((unsigned char) byte) || byte == '-' || byte == '_'))
                line->method[length] = byte;
        else
                return -EBADMSG;
        return 0;
}

static int finish(RequestLine *line, llhttp_t *parser) {
        llhttp_resume(parser);

        int r = head_end_part(&line->target);
        if (r >= 0 && llhttp_execute(parser, STAND_IN, strlen(STAND_IN)) != HPE_OK)
                r = -EBADMSG;
        line->is_whole = r >= 0;
        return r;
}

ssize_t request_line_feed(RequestLine *line, llhttp_t *parser, const char *data, size_t size) {
        const char *at = data, *end = data + size;

        while (at < end && !line->has_method)
                if (add_to_method(line, *at++) < 0)
                        return -EBADMSG;
        while (at < end && line->target.size == 0 && *at == ' ')
                at++;

        const char *piece = at;
        while (at < end && *at != ' ' && !iscntrl((unsigned char) *at))
                at++;

        int r = head_add_part(&line->target, piece, (size_t) (at - piece));
        if (r >= 0 && at < end)
                r = *at++ == ' ' ? finish(line, parser) : -EBADMSG;
        return r < 0 ? r : at - data;
}

void request_line_reset(RequestLine *line) {
        buffer_consume(&line->target, line->target.size);
        *line = (RequestLine) { .target = line->target };
}

void request_line_done(RequestLine *line) {
        buffer_done(&line->target);
}

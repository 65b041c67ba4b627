/* response.c: llhttp's callbacks for a guest's response, with bounds on all that the guest can make it hold.
 */
#include "lib/http/response.h"

/* What libmicrohttpd can send on, with the headers that it and the proxy add. */
#define HEAD_SIZE_MAX (24 * KIB)
#define LINE_OVERHEAD 4

/* llhttp skips some things without a limit, such as the status text, blank lines and chunk extensions. */
#define FRAMING_SIZE_MAX (64 * KIB)

static int add_to_head(llhttp_t *parser, Buffer *part, const char *data, size_t size) {
        Reply *reply = parser->data;

        reply->head_size += size;
        return reply->head_size > reply->head_size_max || buffer_append(part, data, size) < 0 ? -1 : 0;
}

static int on_name(llhttp_t *parser, const char *data, size_t size) {
        return add_to_head(parser, &((Reply *) parser->data)->name, data, size);
}

static int on_value(llhttp_t *parser, const char *data, size_t size) {
        return add_to_head(parser, &((Reply *) parser->data)->value, data, size);
}

static int on_line(llhttp_t *parser) {
        Reply *reply = parser->data;
        json_t *line = json_pack("[oo]", json_stringn_nocheck(buffer_data(&reply->name), reply->name.size),
                                 json_stringn_nocheck(buffer_data(&reply->value), reply->value.size));

        reply->head_size += LINE_OVERHEAD;
        reply->name.size = reply->value.size = 0;
        return json_array_append_new(reply->lines, line);
}

static int on_head(llhttp_t *parser) {
        Reply *reply = parser->data;
        unsigned status = parser->status_code;

        reply->head_size += LINE_OVERHEAD;
        if (status < 100 || reply->head_size > reply->head_size_max ||
            ((parser->flags & F_CONTENT_LENGTH) && parser->content_length > INT64_MAX))
                return -1;
        if (status < 200 && status != 101) {
                json_array_clear(reply->lines);
                return 0;
        }

        reply->status = status;
        reply->length = parser->flags & F_CONTENT_LENGTH ? (int64_t) parser->content_length : -1;
        reply->is_complete =
                reply->is_to_head || status == 101 || status == 204 || status == 304 || reply->length == 0;

        /* A careless server sends the body that its headers announce even where there must be none. */
        reply->keeps_connection = llhttp_should_keep_alive(parser) && status != 101 &&
                                  !(reply->is_complete && (reply->length > 0 || (parser->flags & F_CHUNKED)));
        return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *data, size_t size) {
        return buffer_append(((Reply *) parser->data)->body, data, size) < 0 ? -1 : 0;
}

static int on_complete(llhttp_t *parser) {
        Reply *reply = parser->data;

        reply->is_complete = reply->status != 0;
        return reply->is_complete ? HPE_PAUSED : 0;
}

void reply_init(Reply *reply, Buffer *body, bool is_to_head) {
        static const llhttp_settings_t settings = {
                .on_header_field = on_name,
                .on_header_value = on_value,
                .on_header_value_complete = on_line,
                .on_headers_complete = on_head,
                .on_body = on_body,
                .on_message_complete = on_complete,
        };

        *reply = (Reply) {
                .is_to_head = is_to_head, .lines = json_array(), .body = body, .head_size_max = HEAD_SIZE_MAX
        };
        llhttp_init(&reply->parser, HTTP_RESPONSE, &settings);
        reply->parser.data = reply;
        /* Servers that people write in a line of shell. The response is written anew, so nothing can be
         * smuggled. */
        llhttp_set_lenient_optional_cr_before_lf(&reply->parser, true);
}

void reply_done(Reply *reply) {
        json_decref(reply->lines);
        buffer_done(&reply->name);
        buffer_done(&reply->value);
}

int reply_parse(Reply *reply, Buffer *input) {
        if (reply->is_complete || input->size == 0)
                return 0;

        size_t input_before = input->size, body_before = reply->body->size;
        llhttp_errno_t result = llhttp_execute(&reply->parser, buffer_data(input), input->size);
        if (result != HPE_OK && result != HPE_PAUSED)
                return -EBADMSG;

        buffer_consume(input, result == HPE_OK
                                      ? input->size
                                      : (size_t) (llhttp_get_error_pos(&reply->parser) - buffer_data(input)));
        llhttp_resume(&reply->parser);

        reply->framing_size =
                reply->body->size > body_before ? 0 : reply->framing_size + input_before - input->size;
        return reply->framing_size > FRAMING_SIZE_MAX ? -EBADMSG : 0;
}

int reply_end(Reply *reply) {
        /* It stopped after the head, and must go on to learn that the end of the connection ends the body. */
        if (!reply->is_complete && llhttp_execute(&reply->parser, "", 0) == HPE_OK)
                (void) llhttp_finish(&reply->parser);
        return reply->is_complete ? 0 : -EBADMSG;
}

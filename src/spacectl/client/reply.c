/* reply.c: reads one HTTP/1 reply with llhttp. The replies are short, so each try starts at the first byte.
 */
#include "spacectl/client/reply.h"

#include <llhttp.h>

typedef struct Reply {
        long status;
        Buffer body;
        bool is_complete;
} Reply;

static void reply_done(Reply *reply) {
        buffer_done(&reply->body);
}

static int on_head_end(llhttp_t *parser) {
        ((Reply *) parser->data)->status = parser->status_code;
        return HPE_OK;
}

static int on_body(llhttp_t *parser, const char *data, size_t size) {
        return buffer_append(&((Reply *) parser->data)->body, data, size) < 0 ? -1 : HPE_OK;
}

/* The pause keeps llhttp from reading what follows as another reply. */
static int on_end(llhttp_t *parser) {
        ((Reply *) parser->data)->is_complete = true;
        return HPE_PAUSED;
}

int reply_parse(Buffer *received, bool has_ended, long *ret_status) {
        static const llhttp_settings_t callbacks = { .on_headers_complete = on_head_end,
                                                     .on_body = on_body,
                                                     .on_message_complete = on_end };
        const char *data = buffer_data(received);
        auto_cleanup(reply_done) Reply reply = {};
        llhttp_t parser;

        llhttp_init(&parser, HTTP_RESPONSE, &callbacks);
        parser.data = &reply;
        llhttp_errno_t error = llhttp_execute(&parser, data, received->size);
        size_t used = error == HPE_PAUSED ? (size_t) (llhttp_get_error_pos(&parser) - data) : received->size;

        /* A body of no stated length ends with the connection. */
        if (error == HPE_OK && has_ended)
                (void) llhttp_finish(&parser);

        *ret_status = reply.status;
        if (!reply.is_complete)
                return error == HPE_OK ? 0 : -EBADMSG;

        if (reply.status == HTTP_STATUS_SWITCHING_PROTOCOLS)
                buffer_consume(received, used);
        else {
                buffer_done(received);
                *received = reply.body;
                reply.body = (Buffer) {};
        }
        return 1;
}

/* fuzz-http1.c: HTTP/1 and WebSockets from both sides. Whatever the guest sends, a server that reads
 * leniently must find only requests for the allowed host and paths; and whatever the server sends, no body
 * may show the secret. */
#include <llhttp.h>

#include "gateway/http/head.h"
#include "gateway/http/http.h"
#include "gateway/http/request_line.h"
#include "relay.h"

static int on_begin(llhttp_t *parser) {
        buffer_done(parser->data);
        return 0;
}

static int on_part(llhttp_t *parser, const char *data, size_t size) {
        return buffer_append(parser->data, data, size);
}

static int on_part_end(llhttp_t *parser) {
        return buffer_append(parser->data, "", 1);
}

static int on_head(llhttp_t *parser) {
        size_t count;
        const char *host = head_get(parser->data, "host", &count);

        require(count == 1 && is_good_host(host, strlen(host)));
        return 0;
}

static int on_end(llhttp_t *) {
        return HPE_PAUSED;
}

static void check_requests(const Buffer *sent) {
        static const llhttp_settings_t callbacks = {
                .on_message_begin = on_begin,
                .on_header_field = on_part,
                .on_header_field_complete = on_part_end,
                .on_header_value = on_part,
                .on_header_value_complete = on_part_end,
                .on_headers_complete = on_head,
                .on_message_complete = on_end,
        };
        auto_buffer Head head = {};
        llhttp_t parser;

        llhttp_init(&parser, HTTP_REQUEST, &callbacks);
        llhttp_set_lenient_headers(&parser, true);
        llhttp_set_lenient_keep_alive(&parser, true);
        llhttp_set_lenient_optional_cr_before_lf(&parser, true);
        parser.data = &head;

        /* This server takes any method and any target, as the gateway does. */
        for (const char *next = buffer_data(sent), *end = next + sent->size; next < end && !parser.upgrade;
             next = llhttp_get_error_pos(&parser)) {
                auto_cleanup(request_line_done) RequestLine line = {};

                ssize_t used = request_line_feed(&line, &parser, next, (size_t) (end - next));
                require(line.is_whole && !streq(line.method, "CONNECT") &&
                        !path_is_under(buffer_data(&line.target), DENIED_PATH));

                llhttp_errno_t error = llhttp_execute(&parser, next + used, (size_t) (end - next - used));
                require(error == HPE_OK || error == HPE_PAUSED);
                if (error == HPE_OK)
                        break;
        }
}

static void require_no_secret(const void *data, size_t size) {
        require(!memmem(data, size, SECRET, strlen(SECRET)));
}

/* The payloads alone, since a frame's length may pass for a letter; and a message's together. */
static void check_frames(const uint8_t *next, const uint8_t *end) {
        auto_buffer Buffer message = {};

        while (next < end) {
                require(end - next >= 2);
                size_t extra = next[1] == 127 ? 8 : next[1] == 126 ? 2 : 0, length = extra ? 0 : next[1];
                bool is_final = next[0] & 0x80, is_control = next[0] & 0x08;

                for (next += 2; extra > 0 && next < end; extra--)
                        length = length << 8 | *next++;
                require(extra == 0 && length <= (size_t) (end - next));
                require_no_secret(next, length);
                require(is_control || buffer_append(&message, next, length) >= 0);
                if (is_final && !is_control) {
                        require_no_secret(buffer_data(&message), message.size);
                        buffer_done(&message);
                }
                next += length;
        }
        require_no_secret(buffer_data(&message), message.size);
}

static void check_answers(const Buffer *answers) {
        static const llhttp_settings_t no_callbacks = {};
        const char *start = buffer_data(answers), *end = start + answers->size;
        llhttp_t parser;

        /* A refusal quotes the guest's own words, which may be anything. */
        if (memmem(start, answers->size, "SPACE gateway", strlen("SPACE gateway")))
                return;

        llhttp_init(&parser, HTTP_RESPONSE, &no_callbacks);
        const char *frames = llhttp_execute(&parser, start, answers->size) == HPE_PAUSED_UPGRADE
                                     ? llhttp_get_error_pos(&parser)
                                     : end;
        require_no_secret(start, (size_t) (frames - start));
        check_frames((const uint8_t *) frames, (const uint8_t *) end);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        Relayed relayed;

        relayed_open(&relayed);
        Http1 *http = http1_new(&relayed.flow);
        relayed_run(&relayed, http1_pump, http, data, size);
        http1_free(http);

        check_answers(&relayed.flow.guest.wire);
        check_requests(&relayed.flow.server.wire);
        relayed_done(&relayed);
        return 0;
}

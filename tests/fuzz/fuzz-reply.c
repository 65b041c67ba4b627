/* fuzz-reply.c: the response of a server in a guest. The first byte says how it is cut up, and whether the
 * request was a HEAD. */
#include "fuzz.h"
#include "lib/base/text.h"
#include "lib/http/response.h"

typedef struct Outcome {
        Reply reply;
        Buffer body;
} Outcome;

static void outcome_done(Outcome *outcome) {
        reply_done(&outcome->reply);
        buffer_done(&outcome->body);
}

static int read_reply(Outcome *outcome, bool is_to_head, const uint8_t *data, size_t size, size_t piece) {
        Reply *reply = &outcome->reply;
        auto_buffer Buffer input = {};
        int r = 0;

        reply_init(reply, &outcome->body, is_to_head);
        for (size_t done = 0; r >= 0 && done < size && !reply->is_complete; done += piece) {
                require(buffer_append(&input, data + done, MIN(piece, size - done)) >= 0);
                /* The proxy loops like this, so a parser that made no progress would hang it. */
                while (r >= 0 && input.size > 0 && !reply->is_complete)
                        r = reply_parse(reply, &input);
        }
        return r < 0 ? r : reply_end(reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_cleanup(outcome_done) Outcome whole = {}, cut = {};

        if (size < 2)
                return 0;

        int r = read_reply(&whole, data[0] & 1, data + 1, size - 1, size);
        if (whole.reply.status != 0) {
                require(whole.reply.status == 101 ||
                        (whole.reply.status >= 200 && whole.reply.status <= 999));
                require(whole.reply.length < 0 || whole.body.size <= (uint64_t) whole.reply.length);

                /* They are sent on to the client. */
                for_each_item(line, whole.reply.lines) {
                        require(text_is_made_of(line_name(line), LETTERS DIGITS "!#$%&'*+-.^_`|~", 1,
                                                SIZE_MAX));
                        require(strcspn(line_value(line), "\r\n") ==
                                json_string_length(json_array_get(line, 1)));
                }
        }

        if (read_reply(&cut, data[0] & 1, data + 1, size - 1, 1 + data[0] / 2) >= 0 && r >= 0)
                require(cut.reply.status == whole.reply.status && cut.body.size == whole.body.size &&
                        memcmp(buffer_data(&cut.body), buffer_data(&whole.body), cut.body.size) == 0);
        return 0;
}

/* fuzz-client.c: what spacectl parses: server-sent events, a reply to an Upgrade, a .dockerignore, and a
 * typed network rule. */
#include "fuzz.h"
#include "spacectl/client/reply.h"
#include "spacectl/client/sse.h"
#include "spacectl/network/rule.h"
#include "spacectl/template/ignore.h"

static json_t *events_of(const uint8_t *data, size_t size, size_t piece) {
        json_t *events = json_array();
        auto_buffer Buffer input = {};
        Event event;
        int r = 0;

        for (size_t taken = 0; taken < size && r >= 0; taken += piece) {
                require(buffer_append(&input, data + taken, MIN(piece, size - taken)) >= 0);
                while ((r = sse_next(&input, &event)) > 0)
                        json_array_append_new(events, json_pack("[Io]", (json_int_t) event.id, event.data));
        }
        return events;
}

static void check_events(const uint8_t *data, size_t size) {
        auto_json json_t *at_once = events_of(data, size, size), *in_pieces = events_of(data, size, 7);

        require(json_equal(at_once, in_pieces));
}

static void check_patterns(const uint8_t *data, size_t size) {
        auto_free char *text = strndup((const char *) data, size);
        auto_json json_t *patterns = json_array();

        require(text && ignore_parse(text, patterns) >= 0);
        bool covers_top = ignore_covers(patterns, "a");
        bool covers_deep = ignore_covers(patterns, "a/a/b/a/a/b/a/a/b/a/a/b/a/a/b/a/a/b/a/a/b/a/a/b/c.log");
        require(covers_deep || !covers_top || ignore_has_exceptions(patterns));
}

static void check_reply(const uint8_t *data, size_t size, bool has_ended) {
        auto_buffer Buffer received = {};
        long status;

        require(buffer_append(&received, data, size) >= 0);
        int r = reply_parse(&received, has_ended, &status);
        require(r > 0 ? received.size < size : received.size == size);
}

static void check_rule(const uint8_t *data, size_t size) {
        auto_free char *text = strndup((const char *) data, size);
        auto_json json_t *rule = NULL;

        require(text);
        const char *complaint = rule_from_text(text, &rule);
        require(complaint ? !rule : json_object_size(rule) > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        check_events(data, size);
        check_patterns(data, size);
        check_rule(data, size);
        check_reply(data, size, false);
        check_reply(data, size, true);
        return 0;
}

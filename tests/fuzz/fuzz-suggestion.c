/* fuzz-suggestion.c: a network log on its way to a suggested policy, and the URL of a check.
 *
 * Each line is a refused request, "METHOD HOST PATH". Whatever its text, the suggestion must be a valid
 * policy with no wildcard in it. */
#include "api/router/schema.h"
#include "fuzz.h"
#include "lib/base/text.h"
#include "lib/service/network/attempt.h"
#include "lib/service/network/network_policy.h"
#include "lib/service/network/suggestion.h"

static void add_line(Suggestion *suggestion, char *line) {
        Attempt attempt;

        if (attempt_from_url(line, &attempt, &(Fault) {}) >= 0)
                require(attempt.target.port != 0 &&
                        attempt.target.lacks_address == (attempt.target.name[0] != '\0'));

        /* space-egress stores nothing but printable text. */
        text_make_printable(line);
        const char *method = strsep(&line, " "), *host = strsep(&line, " ");
        auto_json json_t *record = json_pack("{ss ss ss ss* si ss* ss*}", "kind", "https", "decision",
                                             "denied", "rule", "default deny", "host", host, "port", 443,
                                             "method", method[0] ? method : NULL, "path", line);
        require(record && suggestion_add(suggestion, record) >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_json json_t *empty = json_object(), *result = NULL, *policy = NULL;
        auto_free char *text = strndup((const char *) data, size);
        auto_suggestion Suggestion *suggestion = NULL;
        Fault fault = {};

        require(text && suggestion_new(empty, empty, NULL, &suggestion) >= 0);
        for (char *rest = text; rest;)
                add_line(suggestion, strsep(&rest, "\n"));
        require(suggestion_finish(suggestion, &result) >= 0);

        auto_free char *sent = json_dumps(field(result, "policy"), JSON_COMPACT);
        require(sent && !strchr(sent, '*'));
        require(schema_parse("NetworkPolicy", sent, strlen(sent), &policy, &fault) >= 0);
        require(network_policy_normalize(policy, &fault) >= 0);
        return 0;
}

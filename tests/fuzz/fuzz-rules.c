/* fuzz-rules.c: a rule's path, a line feed, and a request's path. What an allow rule matches, the same deny
 * rule must match too, and so must any rule that is said to cover it. */
#include "fuzz.h"
#include "lib/netpolicy/request.h"

static void check(const PathPattern *pattern, const char *text) {
        RequestPath path = path_examine(text), slowly = path;
        PathPattern wider = *pattern;
        bool surely = path_surely_matches(pattern, &path), maybe = path_may_match(pattern, &path);

        require(maybe || !surely);
        require(!surely || !path.is_ambiguous || pattern->length == 0);
        require(path_pattern_covers(pattern, pattern));

        wider.is_prefix = true;
        require(path_pattern_covers(&wider, pattern) && (!surely || path_surely_matches(&wider, &path)));

        /* The comparison of the first bytes changes no answer. */
        slowly.plain_length = 0;
        require(surely == path_surely_matches(pattern, &slowly) && maybe == path_may_match(pattern, &slowly));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_free char *rule = strndup((const char *) data, size);
        char *line_feed = rule ? strchr(rule, '\n') : NULL;
        if (!line_feed)
                return 0;

        const char *path = line_feed + 1;
        *line_feed = '\0';

        PathPattern pattern = path_pattern(rule), prefix = path_prefix(rule);
        if (!path_pattern_complaint(rule, false))
                check(&pattern, path);
        if (!path_pattern_complaint(rule, true))
                check(&prefix, path);
        require(!path_is_under(path, "/api/") || startswith(path, "/api"));
        return 0;
}

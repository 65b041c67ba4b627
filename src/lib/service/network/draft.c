/* draft.c: sorts, merges and folds the rules of a suggested policy.
 *
 * The order puts each rule directly before all the rules that it covers, and the paths of a directory next to
 * each other. So one pass merges the rules, and one pass folds the directories of one depth. */
#include "lib/service/network/draft.h"

#include "lib/base/text.h"

/* Directories deeper than this fold no sooner than their parents. */
#define FOLD_DEPTH_MAX 8

static void rule_done(DraftRule *rule) {
        free(rule->host);
        free(rule->path);
}

void draft_done(Draft *draft) {
        for (size_t i = 0; i < draft->count; i++)
                rule_done(&draft->rules[i]);
        free(draft->rules);
        *draft = (Draft) {};
}

int draft_add(Draft *draft, const DraftRule *rule) {
        DraftRule *rules = reallocarray(draft->rules, draft->count + 1, sizeof(DraftRule));
        if (!rules)
                return -ENOMEM;

        draft->rules = rules;
        DraftRule *copy = &rules[draft->count++];
        *copy = *rule;
        copy->host = strdup(rule->host);
        copy->path = strdup(rule->path ?: "");
        return copy->host && copy->path ? 0 : -ENOMEM;
}

/* A slash sorts before every other byte, so that /a/b is not parted from /a by /a-b. */
static int compare_paths(const char *a, const char *b) {
        for (; *a && *a == *b; a++)
                b++;
        return (*a == '/' ? 1 : (unsigned char) *a) - (*b == '/' ? 1 : (unsigned char) *b);
}

static int compare_ports(const DraftRule *a, const DraftRule *b) {
        return strcmp(a->host, b->host) ?: a->is_for_lookup - b->is_for_lookup ?: a->port - b->port;
}

static int compare_methods(const DraftRule *a, const DraftRule *b) {
        return compare_ports(a, b)
                       ?: (int) a->reach - (int) b->reach
                       ?: strcmp(a->method, b->method) ?: a->counts_as_post - b->counts_as_post;
}

static int compare(const void *first, const void *second) {
        const DraftRule *a = first, *b = second;

        return compare_methods(a, b) ?: compare_paths(a->path, b->path) ?: b->is_prefix - a->is_prefix;
}

static bool is_below(const char *path, const char *directory, size_t length) {
        return strncmp(path, directory, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

/* The first rule must sort before the second. */
static bool covers(const DraftRule *wide, const DraftRule *rule) {
        if (rule->is_for_lookup)
                return streq(wide->host, rule->host);
        if (wide->reach == REACH_PORT || rule->reach == REACH_PROBE)
                return compare_ports(wide, rule) == 0;
        return compare_methods(wide, rule) == 0 &&
               (wide->is_prefix ? is_below(rule->path, wide->path, strlen(wide->path))
                                : streq(wide->path, rule->path));
}

static void merge(Draft *draft) {
        DraftRule *last = NULL;
        size_t kept = 0;

        for (DraftRule *rule = draft->rules; rule < draft->rules + draft->count; rule++) {
                if (!last || !covers(last, rule)) {
                        last = &draft->rules[kept++];
                        *last = *rule;
                        continue;
                }

                last->was_allowed |= rule->was_allowed && compare(last, rule) == 0;
                last->is_raw |= rule->is_raw;
                rule_done(rule);
        }
        draft->count = kept;
}

static bool may_fold(const DraftRule *rule) {
        return rule->reach == REACH_REQUESTS && rule->was_allowed;
}

/* Returns the length of a path's first so many segments, or -1 if it has fewer. */
static ssize_t directory_length(const char *path, unsigned depth) {
        size_t length = 0;

        for (; depth > 0; depth--) {
                if (path[length] != '/' || path[length + 1] == '\0')
                        return -1;
                length += 1 + strcspn(path + length + 1, "/");
        }
        return (ssize_t) length;
}

/* Folds the directories of one depth that have at least so many rules, until enough rules are saved. */
static void fold(Draft *draft, unsigned depth, ssize_t least, ssize_t *excess) {
        DraftRule *const end = draft->rules + draft->count;

        for (DraftRule *first = draft->rules, *next; first < end && *excess > 0; first = next) {
                ssize_t length = first->reach == REACH_REQUESTS ? directory_length(first->path, depth) : -1;
                ssize_t count = may_fold(first);

                for (next = first + 1; length >= 0 && next < end && compare_methods(first, next) == 0 &&
                                       is_below(next->path, first->path, (size_t) length);
                     next++)
                        count += may_fold(next);
                if (count < least)
                        continue;

                first->path[length] = '\0';
                first->is_prefix = first->was_allowed = true;
                *excess -= count - 1;
        }
        merge(draft);
}

void draft_reduce(Draft *draft, size_t max) {
        ssize_t excess = -(ssize_t) max;

        if (draft->count == 0)
                return;

        qsort(draft->rules, draft->count, sizeof(DraftRule), compare);
        merge(draft);
        for (size_t i = 0; i < draft->count; i++)
                excess += may_fold(&draft->rules[i]);

        /* Deep directories open the least, and full ones save the most. */
        for (unsigned depth = FOLD_DEPTH_MAX + 1; depth-- > 0;)
                for (ssize_t least = (ssize_t) max; least >= 2 && excess > 0; least /= 2)
                        fold(draft, depth, least, &excess);
}

json_t *draft_rule_to_json(const DraftRule *rule) {
        json_t *destination =
                json_pack("{ss si}", rule->is_address ? "ip" : "domain", rule->host, "port", rule->port);
        if (rule->reach == REACH_PORT)
                return destination;

        return json_merge(destination, json_pack("{s[ss*] ss+}", "methods", rule->method,
                                                 rule->counts_as_post ? "POST" : NULL, "path", rule->path,
                                                 rule->is_prefix ? "/**" : ""));
}

json_t *draft_rule_to_text(const DraftRule *rule) {
        return json_sprintf("%s%s%s%s:%u%s%s", rule->method, rule->counts_as_post ? ",POST" : "",
                            rule->method[0] ? " " : "", rule->host, rule->port, rule->path,
                            rule->is_prefix ? "/**" : "");
}

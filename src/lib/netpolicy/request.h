/* request.h: matches the method and the path of an HTTP request, for allow, deny and credential rules.
 *
 * Servers differ in how they read a request: some decode %2F before they route, some ignore case or what
 * follows a semicolon, and most resolve "..". The gateway cannot know which kind it talks to, so there are
 * two questions. A rule that grants something asks whether the request surely matches, in every reading. A
 * rule that denies asks whether it may match, in any. */
#pragma once

#include "lib/base/json.h"

#define METHOD_MAX 32
#define PATH_SIZE_MAX 2048

typedef struct Request {
        const char *method;
        const char *path; /* In origin form. Its query is ignored. */
        bool has_body;    /* A WebSocket has one too. */
        bool is_encrypted;
} Request;

/* In these, a list of methods that is NULL or holds "*" stands for all of them. */
bool methods_include(const json_t *methods, const char *method);
bool methods_surely_match(const json_t *methods, const Request *request);
bool methods_may_match(const json_t *methods, const Request *request);

/* True for GET and the other methods that only read. */
bool method_is_safe(const char *method);

/* A request that sends data under a method that only reads counts as a POST as well as what it says. */
bool request_counts_as_post(const Request *request);

/* True for the headers that make some servers use another method, path or host than the request's own. */
bool header_overrides_request(const char *name);

/* True if a server could read the path as leading somewhere else: it has an empty or a dot segment, a
 * backslash, a control character, or an escape that is broken or doubled, however those are spelled. */
bool path_is_ambiguous(const char *path, size_t length);

/* A request's path, examined once for all the rules. It borrows its text. */
typedef struct RequestPath {
        const char *text;
        size_t length;
        size_t plain_length; /* This much of it reads the same to every server, but for case. */
        bool is_ambiguous;
} RequestPath;

RequestPath path_examine(const char *text);

/* The paths that a rule is about. It borrows its text. An empty prefix stands for every path. */
typedef struct PathPattern {
        const char *text;
        size_t length;
        size_t plain_length; /* As in a path, and it also ends before any wildcard. */
        bool is_prefix, has_wildcards;
} PathPattern;

/* A prefix is made of whole segments, and is taken literally. */
PathPattern path_prefix(const char *text);

/* In a pattern, a segment of one asterisk stands for any one segment, and a last segment of two asterisks for
 * any number of them, or none. */
PathPattern path_pattern(const char *text);

/* Returns what is wrong with an allow or a deny rule's prefix or pattern, or NULL. */
const char *path_pattern_complaint(const char *text, bool is_prefix);

bool path_surely_matches(const PathPattern *pattern, const RequestPath *path);
bool path_may_match(const PathPattern *pattern, const RequestPath *path);

/* True if every path that surely matches the inner pattern surely matches the outer one. */
bool path_pattern_covers(const PathPattern *outer, const PathPattern *inner);

/* The test for credential rules. A secret is at stake there, so a path with any escape at all is under no
 * prefix but "/". */
bool path_is_under(const char *text, const char *prefix);

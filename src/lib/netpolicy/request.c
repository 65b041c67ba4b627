/* request.c: compares methods and paths with those of a rule. Paths are compared segment by segment and are
 * never rewritten, so the server gets the very bytes that were judged. */
#include "lib/netpolicy/request.h"

#include <ctype.h>

#include "lib/base/text.h"
#include "lib/netpolicy/token.h"

/* Methods */

bool methods_include(const json_t *methods, const char *method) {
        return !methods || array_has_text(methods, method) || array_has_text(methods, "*");
}

bool method_is_safe(const char *method) {
        return TOKEN_IN_SET(method, "GET", "HEAD", "OPTIONS", "TRACE");
}

bool request_counts_as_post(const Request *request) {
        return request->has_body && method_is_safe(request->method);
}

bool methods_surely_match(const json_t *methods, const Request *request) {
        return methods_include(methods, request->method) &&
               (!request_counts_as_post(request) || methods_include(methods, "POST"));
}

/* HTTP/2 can carry a method in lower case, and some servers take it for the usual one. */
bool methods_may_match(const json_t *methods, const Request *request) {
        for_each_text(method, methods)
                if (same_token(method, request->method))
                        return true;
        return methods_include(methods, request_counts_as_post(request) ? "POST" : "*");
}

bool header_overrides_request(const char *name) {
        char dashed[32];

        if (tolower((unsigned char) name[0]) != 'x' || strlen(name) >= sizeof(dashed))
                return false;

        /* CGI and its heirs give an underscore and a dash the same name. */
        strlcpy(dashed, name, sizeof(dashed));
        for (char *c = dashed; (c = strchr(c, '_'));)
                *c = '-';
        return TOKEN_IN_SET(dashed, "x-http-method-override", "x-http-method", "x-method-override",
                            "x-original-url", "x-rewrite-url", "x-forwarded-host");
}

/* Paths */

/* Some servers drop the rest of a segment, or of the path, from one of these on. */
#define CUTTERS ";?#"

/* The readings of a path agree, but for case, up to the first of these. */
#define NOT_PLAIN "%;. "

typedef struct Span {
        const char *at, *end;
} Span;

typedef enum Reading {
        READ_LITERALLY,
        READ_SEGMENTS_DECODED, /* The path is split first, so %2F stays within its segment. */
        READ_DECODED,          /* The path is decoded first, so %2F parts two segments. */
} Reading;

static bool is_empty(Span span) {
        return span.at == span.end;
}

static bool begins_with_escape(Span span) {
        return span.end - span.at >= 3 && span.at[0] == '%' && isxdigit((unsigned char) span.at[1]) &&
               isxdigit((unsigned char) span.at[2]);
}

/* Takes one byte from a span that is not empty, and decodes it if it is escaped. */
static int take_byte(Span *span) {
        if (!begins_with_escape(*span))
                return (unsigned char) *span->at++;

        const char digits[] = { span->at[1], span->at[2], '\0' };
        span->at += 3;
        return (int) strtol(digits, NULL, 16);
}

static bool holds_any_of(Span span, const char *bytes) {
        while (!is_empty(span))
                if (strchr(bytes, take_byte(&span)))
                        return true;
        return false;
}

/* The segment is decoded, and ends at a slash or at the end of the text. */
static bool is_empty_or_dots(const char *segment) {
        size_t dots = strspn(segment, ".");

        return dots <= 2 && strchr("/" CUTTERS, segment[dots + strspn(segment + dots, " ")]);
}

bool path_is_ambiguous(const char *path, size_t length) {
        char decoded[PATH_SIZE_MAX + 1], printable[PATH_SIZE_MAX + 1];
        size_t size = 0;

        if (length == 0 || length > PATH_SIZE_MAX || path[0] != '/' || strcspn(path, "?#") < length)
                return true;

        for (Span rest = { path, path + length }; !is_empty(rest);) {
                if (*rest.at == '%' && !begins_with_escape(rest))
                        return true;
                decoded[size++] = (char) take_byte(&rest);
        }
        decoded[size] = '\0';

        /* Bytes that are not UTF-8 include the overlong spellings of a dot and a slash. */
        memcpy(printable, decoded, size + 1);
        text_make_printable(printable);
        if (strlen(decoded) != size || !streq(printable, decoded) || strchr(decoded, '\\'))
                return true;

        for (const char *c = decoded; *c; c++)
                if ((*c == '/' && c[1] && is_empty_or_dots(c + 1)) ||
                    (*c == '%' && (tolower((unsigned char) c[1]) == 'u' ||
                                   begins_with_escape((Span) { c, decoded + size }))))
                        return true;
        return false;
}

RequestPath path_examine(const char *text) {
        size_t length = strcspn(text, "?");

        return (RequestPath) {
                .text = text,
                .length = length,
                .is_ambiguous = path_is_ambiguous(text, length),
                .plain_length = MIN(strcspn(text, NOT_PLAIN), length),
        };
}

static PathPattern make_pattern(const char *text, size_t length, bool is_prefix, bool has_wildcards) {
        size_t plain_length = MIN(strcspn(text, NOT_PLAIN "*"), length);

        if (plain_length > 0 && text[plain_length - 1] == '/')
                plain_length--;
        return (PathPattern) { text, length, plain_length, is_prefix, has_wildcards };
}

PathPattern path_prefix(const char *text) {
        size_t length = strlen(text);

        return make_pattern(text, length - (length > 0 && text[length - 1] == '/'), true, false);
}

PathPattern path_pattern(const char *text) {
        const char *last = strrchr(text, '/');
        bool is_prefix = last && streq(last + 1, "**");

        return make_pattern(text, is_prefix ? (size_t) (last - text) : strlen(text), is_prefix, true);
}

const char *path_pattern_complaint(const char *text, bool is_prefix) {
        PathPattern pattern = path_pattern(text);

        if (text[0] != '/')
                return "does not start with /";
        if (strpbrk(text, "?#"))
                return "holds ? or #, though rules do not look at the query";
        if (strchr(text, ' '))
                return "holds a space; write it as %20";
        if (path_is_ambiguous(text, strlen(text)))
                return "holds //, \\, . or .. as a segment, or an escape that is broken or doubled";
        if (is_prefix && strchr(text, '*'))
                return "holds *; give a pattern as path";

        for (size_t i = 1; i < pattern.length; i++)
                if (text[i] == '*' && (text[i - 1] != '/' || (text[i + 1] && text[i + 1] != '/')))
                        return "holds * within a segment, or ** before its end";
        return NULL;
}

/* The rest of a path begins with the slash before its next segment. */
static Span take_segment(Span *rest, Reading reading) {
        (void) take_byte(rest);

        const char *start = rest->at;
        for (Span ahead = *rest; !is_empty(ahead); *rest = ahead)
                if (*ahead.at == '/' || (take_byte(&ahead) == '/' && reading == READ_DECODED))
                        break;
        return (Span) { start, rest->at };
}

/* An escape is the same as its byte only outside ASCII, where clients differ and servers do not. */
static bool are_surely_same(Span a, Span b) {
        while (!is_empty(a) && !is_empty(b)) {
                bool are_spelled_alike = begins_with_escape(a) == begins_with_escape(b);
                int byte = take_byte(&a);

                if (byte != take_byte(&b) || (isascii(byte) && !are_spelled_alike))
                        return false;
        }
        return is_empty(a) && is_empty(b);
}

/* True if some server would ignore this end of a segment. Windows drops final dots and spaces. */
static bool may_be_ignored(Span rest) {
        while (!is_empty(rest)) {
                int byte = take_byte(&rest);

                if (byte != '.' && byte != ' ')
                        return strchr(CUTTERS, byte);
        }
        return true;
}

static bool may_be_same(Span a, Span b) {
        for (Span next_a = a, next_b = b; !is_empty(a) && !is_empty(b); a = next_a, b = next_b) {
                int byte = tolower(take_byte(&next_a));

                if (byte != tolower(take_byte(&next_b)) || strchr(CUTTERS, byte))
                        break;
        }
        return may_be_ignored(a) && may_be_ignored(b);
}

static bool segment_matches(const PathPattern *pattern, Span wanted, Span given, Reading reading) {
        if (pattern->has_wildcards && wanted.end - wanted.at == 1 && *wanted.at == '*')
                return !is_empty(given) && (reading != READ_LITERALLY || !holds_any_of(given, "/" CUTTERS));
        return reading == READ_LITERALLY ? are_surely_same(wanted, given) : may_be_same(wanted, given);
}

static bool matches(const PathPattern *pattern, const char *path, size_t length, Reading reading) {
        Span wanted = { pattern->text, pattern->text + pattern->length }, given = { path, path + length },
             segment = {};

        /* Many servers take a path with a final slash for the one without. */
        if (reading != READ_LITERALLY && !is_empty(wanted) && wanted.end[-1] == '/')
                wanted.end--;

        while (!is_empty(wanted)) {
                if (is_empty(given))
                        return false;

                segment = take_segment(&given, reading);
                if (!segment_matches(pattern, take_segment(&wanted, reading), segment, reading))
                        return false;
        }
        if (pattern->is_prefix || is_empty(given))
                return true;
        if (reading == READ_LITERALLY)
                return false;

        return holds_any_of(segment, CUTTERS) ||
               (may_be_ignored(take_segment(&given, reading)) && is_empty(given));
}

static bool matches_everything(const PathPattern *pattern) {
        return pattern->is_prefix && pattern->length == 0;
}

/* Most rules differ from a path in their first bytes, and this finds that out at little cost. */
static bool is_ruled_out(const PathPattern *pattern, const RequestPath *path) {
        return strncasecmp(pattern->text, path->text, MIN(pattern->plain_length, path->plain_length)) != 0;
}

bool path_surely_matches(const PathPattern *pattern, const RequestPath *path) {
        return matches_everything(pattern) || (!path->is_ambiguous && !is_ruled_out(pattern, path) &&
                                               matches(pattern, path->text, path->length, READ_LITERALLY));
}

bool path_may_match(const PathPattern *pattern, const RequestPath *path) {
        if (matches_everything(pattern) || path->is_ambiguous)
                return true;
        return !is_ruled_out(pattern, path) &&
               (matches(pattern, path->text, path->length, READ_SEGMENTS_DECODED) ||
                matches(pattern, path->text, path->length, READ_DECODED));
}

/* The inner pattern can stand for its paths, since only a wildcard matches a segment that is an asterisk. */
bool path_pattern_covers(const PathPattern *outer, const PathPattern *inner) {
        return (outer->is_prefix || !inner->is_prefix) &&
               matches(outer, inner->text, inner->length, READ_LITERALLY);
}

bool path_is_under(const char *text, const char *prefix) {
        PathPattern pattern = path_prefix(prefix);
        if (matches_everything(&pattern))
                return true;

        RequestPath path = path_examine(text);
        return !memchr(text, '%', path.length) && path_surely_matches(&pattern, &path);
}

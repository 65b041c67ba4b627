/* ignore.c: parses a .dockerignore, and matches paths against it. */
#include "spacectl/template/ignore.h"

#include <fnmatch.h>

#include "lib/base/text.h"

#define BLANKS " \t"

const char *after_slash(const char *path) {
        const char *slash = strchrnul(path, '/');

        return slash + strspn(slash, "/");
}

#define FIRST_NAME(path) FORMAT("%.*s", (int) strcspn((path), "/"), (path))

/* True also if it matches a directory above the path. After a mismatch only the last "**" needs to take one
 * more name: it can take whatever an earlier one could. */
static bool matches(const char *pattern, const char *path) {
        const char *retry_pattern = NULL, *retry_path = NULL;

        while (pattern[0]) {
                const char *part = FIRST_NAME(pattern);

                if (!path[0] && !streq(part, "."))
                        return false;
                if (startswith(part, "**")) {
                        retry_pattern = pattern;
                        retry_path = after_slash(path);
                }

                if (STR_IN_SET(part, ".", "**"))
                        pattern = after_slash(pattern);
                else if (fnmatch(part, FIRST_NAME(path), 0) == 0) {
                        pattern = after_slash(pattern);
                        path = after_slash(path);
                } else if (retry_pattern) {
                        pattern = retry_pattern;
                        path = retry_path;
                } else
                        return false;
        }
        return true;
}

bool ignore_covers(const json_t *patterns, const char *path) {
        bool verdict = false;

        for_each_text(line, patterns) {
                const char *pattern = line + (line[0] == '!');

                pattern += strspn(pattern, BLANKS "/");
                if (!STR_IN_SET(pattern, "", ".") && matches(pattern, path))
                        verdict = line[0] != '!';
        }
        return verdict;
}

bool ignore_has_exceptions(const json_t *patterns) {
        for_each_text(line, patterns)
                if (line[0] == '!')
                        return true;
        return false;
}

int ignore_parse(char *text, json_t *patterns) {
        for (const char *line; (line = strsep(&text, "\r\n"));) {
                const char *start = line + strspn(line, BLANKS);
                size_t length = strlen(start);

                while (length > 0 && strchr(BLANKS, start[length - 1]))
                        length--;
                if (line[0] != '#' &&
                    json_array_append_new(patterns, json_stringn_nocheck(start, length)) < 0)
                        return -ENOMEM;
        }
        return 0;
}

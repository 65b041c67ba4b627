/* search.c: the script of a search, and the shaping of its output. */
#include "lib/service/workspace/search.h"

#include "lib/service/guest/guest_call.h"
#include "lib/service/workspace/script.h"

#define OUTPUT_MAX (32 * KIB)
#define LINE_SIZE_MAX 500 /* The script keeps one byte more, which shows that a line was longer. */

static const char list_script[] = SCRIPT_NEEDS("find") SCRIPT_WALKS "walk \"$@\" -print || true\n";

/* Each grep that find starts would complain of a bad pattern, and find hides why they failed. So the pattern
 * is tried first. It goes in a variable, since find would replace a "{}" in an argument. */
static const char grep_script[] = SCRIPT_NEEDS(
        "find grep cut") "export LC_ALL=$1 SEARCH_OPTIONS=\"$2\" SEARCH_PATTERN=\"$3\"; shift 3\n" SCRIPT_WALKS
                         "echo | grep $SEARCH_OPTIONS -e \"$SEARCH_PATTERN\" >/dev/null\n"
                         "[ $? -le 1 ] || exit 2\n"
                         "walk \"$@\" -exec /bin/sh -c 'grep -HnI $SEARCH_OPTIONS -e \"$SEARCH_PATTERN\" \"$@\"; true' sh {} + |\n"
                         "  cut -b 1-501\n";

/* In a UTF-8 locale, grep takes a file in another encoding for binary, and passes over it. So that locale is
 * used only for a pattern that needs it. */
static const char *locale_for(const char *pattern) {
        for (; *pattern; pattern++)
                if (*pattern & 0x80)
                        return "C.UTF-8";
        return "C";
}

/* The "*" of find also matches slashes, so a "**" and the slash after it become one of those. */
static json_t *glob_test(const char *glob) {
        auto_buffer Buffer pattern = {};

        glob = startswith(glob, "./") ?: startswith(glob, "**/") ?: glob;
        if (!strchr(glob, '/'))
                return json_pack("[ss]", "-name", glob);

        int r = buffer_append_text(&pattern, glob[0] == '/' ? "" : "*/");
        for (; r >= 0 && *glob; glob += startswith(glob, "**/") ? strlen("**/") : 1)
                r = buffer_append(&pattern, glob, 1);
        return r < 0 ? NULL : json_pack("[ss%]", "-path", buffer_data(&pattern), pattern.size);
}

static json_t *grep_arguments(const Search *search) {
        return json_pack("[ss++s]", locale_for(search->pattern), search->is_literal ? "-F" : "-E",
                         search->ignores_case ? " -i" : "",
                         search->context > 0 ? FORMAT(" -C %d", search->context) : "", search->pattern);
}

json_t *search_command(const Search *search) {
        const char *path = search->path;
        auto_json json_t *arguments = search->pattern ? grep_arguments(search) : json_array(),
                         *top = json_pack("[s+]", path[0] == '/' || streq(path, ".") ? "" : "./", path),
                         *skip = find_skipping(search->exclude), *type = json_pack("[ss]", "-type", "f"),
                         *glob = search->glob ? glob_test(search->glob) : json_array();

        if (json_array_extend(arguments, top) < 0 || json_array_extend(arguments, skip) < 0 ||
            json_array_extend(arguments, type) < 0 || json_array_extend(arguments, glob) < 0)
                return NULL;
        return script_command(search->pattern ? grep_script : list_script, TAKE_PTR(arguments));
}

json_t *search_format(const Buffer *output, bool *is_cut) {
        const char *line = buffer_data(output), *end = line + output->size, *newline;
        auto_buffer Buffer text = {};

        for (int count = 0; count < SEARCH_LINES_MAX && (newline = memchr(line, '\n', (size_t) (end - line)));
             count++, line = newline + 1) {
                size_t size = (size_t) (newline - line),
                       skipped = size > 2 && memcmp(line, "./", 2) == 0 ? 2 : 0;

                if (buffer_append(&text, line + skipped, MIN(size, LINE_SIZE_MAX) - skipped) < 0 ||
                    buffer_append_text(&text, size > LINE_SIZE_MAX ? " [line cut]\n" : "\n") < 0)
                        return NULL;
        }
        *is_cut |= line < end;
        return json_text_lossy(buffer_data(&text), text.size);
}

int workspace_search(const Workspace *workspace, const Search *search, json_t **ret) {
        auto_json json_t *path = NULL, *status = NULL;
        auto_command_report CommandReport report = {};
        Search found = *search;

        /* The agent words a missing path as it does for the other calls on files, and knows the home. */
        int r = workspace_resolve(workspace, "path", search->path, &path);
        if (r >= 0)
                r = guest_ask(workspace->caller, &workspace->sandbox, "stat", json_pack("{sO}", "path", path),
                              &status);
        if (r >= 0 && search->path[0] == '~')
                found.path = field_text_or(field(status, "entry"), "path", search->path);
        if (r >= 0)
                r = script_run(workspace, search_command(&found), NULL, OUTPUT_MAX, &report);
        if (r < 0)
                return r;

        bool is_cut = !report.status || report.out.left_out > 0;
        json_t *matches = search_format(&report.out.head, &is_cut);
        *ret = json_pack("{so sb so*}", "matches", matches, "truncated", is_cut, "warnings",
                         !report.status && report.out.left_out == 0
                                 ? json_string("the search ran out of time; give a narrower path")
                                 : script_warnings(&report));
        return *ret ? 0 : -ENOMEM;
}

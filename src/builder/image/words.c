/* words.c: splits a Dockerfile into instructions, and an instruction into words. */
#include "builder/image/words.h"

#include "lib/base/json.h"
#include "lib/base/text.h"

#define BLANKS " \t"
#define WORDS_MAX 4096

static const char *lines_take(Lines *lines, size_t *ret_length) {
        const char *line = lines->next;

        *ret_length = strcspn(line, "\n");
        lines->next += *ret_length + (line[*ret_length] == '\n');
        return line[0] ? line : NULL;
}

/* The comments at the very top may be directives, of which one chooses the escape character. */
Lines lines_of(const char *text) {
        Lines top = { .next = text };
        char escape[2] = "\\";
        size_t length;

        for (const char *line;
             (line = lines_take(&top, &length)) && line[0] == '#' && memchr(line, '=', length);)
                (void) sscanf(FORMAT("%.*s", (int) length, line), "# escape = %1[`\\]", escape);
        return (Lines) { .next = text, .escape = escape[0] };
}

int lines_take_instruction(Lines *lines, Buffer *out) {
        size_t length;

        lines->instruction = NULL;
        buffer_consume(out, out->size);
        for (const char *line; (line = lines_take(lines, &length));) {
                size_t indent = strspn(line, BLANKS);

                if (indent >= length || line[indent] == '#')
                        continue;
                while (strchr(BLANKS, line[length - 1]))
                        length--;

                bool goes_on = line[length - 1] == lines->escape;
                size_t skipped = lines->instruction ? 0 : indent;
                lines->instruction = lines->instruction ?: line;
                if (buffer_append(out, line + skipped, length - skipped - goes_on) < 0)
                        return -ENOMEM;
                if (!goes_on)
                        break;
        }
        return buffer_append(out, "", 1) < 0 ? -ENOMEM : lines->instruction != NULL;
}

static int append_literal(Buffer *word, char character) {
        return strchr("$\\", character) ? buffer_append(word, (char[]) { '\\', character }, 2)
                                        : buffer_append(word, &character, 1);
}

/* Returns the text that follows the word, or NULL if a quote is left open. */
static const char *take_word(const char *text, Buffer *word) {
        char quote = '\0';
        int r = 0, braces = 0;

        for (; r >= 0 && *text && (quote || braces > 0 || !strchr(BLANKS, *text)); text++)
                if (quote ? *text == quote : strchr("\"'", *text) != NULL)
                        quote = (char) (quote ? '\0' : *text);
                else if (quote == '\'')
                        r = append_literal(word, *text);
                else if (*text == '\\') {
                        text += text[1] && (!quote || strchr("\"$\\", text[1]));
                        r = append_literal(word, *text);
                } else {
                        braces += (text[0] == '$' && text[1] == '{') - (braces > 0 && *text == '}');
                        r = buffer_append(word, text, 1);
                }
        return r < 0 || quote ? NULL : text;
}

static void skip_through(Lines *lines, const Buffer *end, bool strips_tabs) {
        size_t length;

        for (const char *line; (line = lines_take(lines, &length));) {
                size_t tabs = strips_tabs ? strspn(line, "\t") : 0;

                if (length - tabs == end->size && memcmp(line + tabs, buffer_data(end), end->size) == 0)
                        return;
        }
}

/* A here-document is opened by a word such as <<EOF, <<-"EOF" or 3<<EOF. */
void lines_skip_here_documents(Lines *lines, const char *instruction) {
        for (const char *text = instruction; text && *(text += strspn(text, BLANKS));) {
                const char *opened = startswith(text + strspn(text, DIGITS), "<<");
                auto_buffer Buffer word = {};

                text = take_word(opened ? opened + (opened[0] == '-') : text, &word);
                if (text && opened && word.size > 0 && !memchr(buffer_data(&word), '<', word.size))
                        skip_through(lines, &word, opened[0] == '-');
        }
}

json_t *words_split(const char *text) {
        auto_json json_t *words = json_array();

        while (*(text += strspn(text, BLANKS))) {
                auto_buffer Buffer word = {};

                text = take_word(text, &word);
                if (!text || json_array_size(words) == WORDS_MAX ||
                    json_array_append_new(words, json_stringn(buffer_data(&word), word.size)) < 0)
                        return NULL;
        }
        return TAKE_PTR(words);
}

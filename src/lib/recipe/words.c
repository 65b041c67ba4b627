/* words.c: splits a Dockerfile into instructions, and an instruction into words. */
#include "lib/recipe/words.h"

#include "lib/base/json.h"

#define BLANKS " \t"
#define WORDS_MAX 4096

const char *lines_take(Lines *lines, size_t *ret_length) {
        const char *line = lines->next;
        size_t length = strcspn(line, "\n");

        if (!line[0])
                return NULL;
        lines->next += length + (line[length] == '\n');
        lines->number++;
        *ret_length = length - (length > 0 && line[length - 1] == '\r');
        return line;
}

int lines_take_instruction(Lines *lines, Buffer *out) {
        unsigned first = 0;
        size_t length;

        buffer_consume(out, out->size);
        for (const char *line; (line = lines_take(lines, &length));) {
                size_t indent = strspn(line, BLANKS);

                if (indent >= length || line[indent] == '#')
                        continue;
                while (strchr(BLANKS, line[length - 1]))
                        length--;

                bool goes_on = line[length - 1] == '\\';
                size_t skipped = first ? 0 : indent;
                first = first ? first : lines->number;
                if (buffer_append(out, line + skipped, length - skipped - goes_on) < 0)
                        return -ENOMEM;
                if (!goes_on)
                        break;
        }
        return buffer_append(out, "", 1) < 0 ? -ENOMEM : (int) first;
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

json_t *words_from_json(const char *text) {
        auto_json json_t *words = text[0] == '[' ? json_load_untrusted(text, strlen(text), WORDS_MAX) : NULL;

        for_each_item(word, words)
                if (!json_is_string(word))
                        return NULL;
        return TAKE_PTR(words);
}

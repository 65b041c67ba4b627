/* outline.c: goes through a Dockerfile's instructions, and notes its stages. */
#include "builder/image/outline.h"

#include <strings.h>

#include "builder/expand.h"
#include "builder/image/words.h"
#include "lib/service/template/releases.h"

/* More are refused anyway, and each would be compared with all the others. */
#define TEMPLATES_NOTED_MAX 16

/* A name can expand to far more than it took to write. */
#define EXPANDED_MAX (4 * MIB)

typedef struct Reader {
        Outline *outline;
        Lines lines;
        const char *copied; /* The text before this is in the outline. */
        const json_t *given;
        json_t *globals; /* The ARGs before the first FROM. */
        size_t expanded;
        json_t *stages; /* By their names, in lower case. Each has "command" and "check" if it sets those. */
        json_t *stage;
} Reader;

void outline_done(Outline *outline) {
        buffer_done(&outline->text);
        json_decref(outline->templates);
        json_decref(outline->first_image);
}

static void reader_done(Reader *reader) {
        json_decref(reader->globals);
        json_decref(reader->stages);
        json_decref(reader->stage);
}

static const char *word_at(const json_t *words, size_t index) {
        return json_string_value(json_array_get(words, index));
}

static json_t *expand_word(Reader *reader, const char *word) {
        json_t *result = reader->expanded < EXPANDED_MAX ? expand(word, reader->globals, false) : NULL;

        reader->expanded += result ? json_string_length(result) : word ? EXPANDED_MAX : 0;
        return result;
}

static void note_globals(Reader *reader, const json_t *words) {
        for_each_text(word, words) {
                size_t length = strcspn(word, "=");
                json_t *given = json_object_getn(reader->given, word, length);

                if (given || word[length])
                        json_object_setn_new(reader->globals, word, length,
                                             given ? json_incref(given)
                                                   : expand_word(reader, word + length + 1));
        }
}

static json_t *find_stage(const Reader *reader, const char *name) {
        char *key = FORMAT("%s", name);

        text_to_lower(key);
        return field(reader->stages, key);
}

/* The engine's log shows the name, so its tag has as much of the reference as a tag can. */
static json_t *name_template(Outline *outline, const char *reference) {
        for_each_item(known, outline->templates)
                if (field_is(known, "reference", reference))
                        return field(known, "name");

        size_t count = json_array_size(outline->templates);
        json_t *name = json_sprintf("localhost/template:%zu-%.*s", count + 1,
                                    (int) MIN(strspn(reference, LETTERS DIGITS "._-"), 100), reference);
        return json_array_append_new(outline->templates,
                                     json_pack("{ss so}", "reference", reference, "name", name)) < 0
                       ? NULL
                       : name;
}

/* The instruction may have had several lines, and those after it must keep their numbers. */
static int rewrite_from(Reader *reader, const char *reference, const char *alias) {
        const char *start = reader->lines.instruction;
        Buffer *text = &reader->outline->text;
        const json_t *name = name_template(reader->outline, reference);

        int r = name ? buffer_append(text, reader->copied, (size_t) (start - reader->copied)) : -ENOMEM;
        if (r >= 0)
                r = buffer_printf(text, "FROM %s%s%s", json_string_value(name), alias ? " AS " : "",
                                  alias ?: "");
        for (reader->copied = start; r >= 0 && reader->copied < reader->lines.next; reader->copied++)
                if (*reader->copied == '\n')
                        r = buffer_append_text(text, "\n");
        return r;
}

static int note_stage(Reader *reader, const json_t *words) {
        size_t place = 0;

        while (startswith(word_at(words, place), "--"))
                place++;

        auto_json json_t *base = expand_word(reader, word_at(words, place));
        const char *name = json_string_value(base) ?: "", *alias = word_at(words, place + 2);
        json_t *parent = find_stage(reader, name);

        json_decref(reader->stage);
        reader->stage = parent ? json_copy(parent) : json_object();
        if (alias) {
                char *key = FORMAT("%s", alias);

                text_to_lower(key);
                json_object_set(reader->stages, key, reader->stage);
        }

        /* A FROM with other words stays as it is, and the engine says what is wrong with it. */
        bool is_whole = alias ? json_array_size(words) == place + 3 &&
                                        strcasecmp(word_at(words, place + 1), "as") == 0
                              : json_array_size(words) == place + 1;
        if (startswith(name, TEMPLATE_SCHEME))
                return is_whole && json_array_size(reader->outline->templates) < TEMPLATES_NOTED_MAX
                               ? rewrite_from(reader, startswith(name, TEMPLATE_SCHEME), alias)
                               : 0;
        if (!parent && !streq(name, "scratch") && !reader->outline->first_image)
                reader->outline->first_image = json_incref(base);
        return 0;
}

static int note_instruction(Reader *reader, const char *instruction) {
        size_t length = strcspn(instruction, " \t");
        char *name = FORMAT("%.*s", (int) length, instruction);

        text_to_lower(name);
        if (STR_IN_SET(name, "run", "copy", "add", "onbuild"))
                lines_skip_here_documents(&reader->lines, instruction);
        else if (STR_IN_SET(name, "cmd", "entrypoint", "healthcheck"))
                json_object_set_new(reader->stage, streq(name, "healthcheck") ? "check" : "command",
                                    json_true());
        else if (streq(name, "from") || (streq(name, "arg") && !reader->stage)) {
                auto_json json_t *words = words_split(instruction + length);

                if (streq(name, "from"))
                        return note_stage(reader, words);
                note_globals(reader, words);
        }
        return 0;
}

/* The engine would keep a carriage return inside a here-document, where no shell expects one. */
static int append_with_line_feeds(Buffer *out, const char *text) {
        int r = 0;

        for (const char *end; r >= 0 && (end = strchr(text, '\r')); text = end + 1) {
                r = buffer_append(out, text, (size_t) (end - text));
                if (r >= 0 && end[1] != '\n')
                        r = buffer_append_text(out, "\n");
        }
        return r < 0 ? r : buffer_printf(out, "%s", text);
}

int outline_read(const char *text, const json_t *arguments, const char *target, Outline *ret) {
        auto_buffer Buffer clean = {}, instruction = {};

        *ret = (Outline) { .templates = json_array() };
        int r = append_with_line_feeds(
                &clean, text + (startswith(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
        if (r < 0)
                return r;

        auto_cleanup(reader_done) Reader reader = {
                .outline = ret,
                .lines = lines_of(buffer_data(&clean)),
                .copied = buffer_data(&clean),
                .given = arguments,
                .globals = json_pack("{ss ss}", "TARGETOS", "linux", "TARGETARCH", "amd64"),
                .stages = json_object(),
        };
        while (r >= 0 && (r = lines_take_instruction(&reader.lines, &instruction)) > 0)
                r = note_instruction(&reader, buffer_data(&instruction));

        const json_t *stage = target ? find_stage(&reader, target) : reader.stage;
        ret->sets_command = field(stage, "command");
        ret->sets_check = field(stage, "check");
        return r < 0 ? r : buffer_printf(&ret->text, "%s", reader.copied);
}

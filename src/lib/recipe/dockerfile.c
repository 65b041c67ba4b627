/* dockerfile.c: the parser of Dockerfiles. It reads one instruction at a time, and a table gives each
 * instruction's function and flags. Most add a step to the recipe. Those that say how to run the image (CMD,
 * ENTRYPOINT, HEALTHCHECK) are kept with their stage, and those of the last stage become the recipe's app.
 *
 * Variables are expanded here only in FROM and in the ARGs before it. The others are left to space-builder,
 * because their values can come from the image. */
#include "lib/recipe/dockerfile.h"

#include <strings.h>

#include "lib/base/text.h"
#include "lib/recipe/expand.h"
#include "lib/recipe/words.h"

#define STEPS_MAX 1024

typedef struct Parser {
        Lines lines;
        const json_t *given;
        const char *context, *instruction;
        Fault *fault;
        int line;

        json_t *steps, *globals, *flags;
        json_t *stages; /* Each has a name, shell, entrypoint, cmd and check. The last is being read. */
} Parser;

static void parser_done(Parser *parser) {
        json_decref(parser->steps);
        json_decref(parser->globals);
        json_decref(parser->flags);
        json_decref(parser->stages);
}

static int complain(Parser *parser, const char *complaint) {
        return fail_field(parser->fault, FAULT_INVALID, "dockerfile",
                          "line %d of the Dockerfile, \"%.60s\": %s", parser->line, parser->instruction,
                          complaint);
}

static json_t *stage_of(const Parser *parser) {
        return json_array_get(parser->stages, json_array_size(parser->stages) - 1);
}

static const char *word_at(const json_t *words, size_t index) {
        return json_string_value(json_array_get(words, index));
}

/* Consumes the fields. */
static int add_step(Parser *parser, const char *type, json_t *fields) {
        char *label = FORMAT("%.200s", parser->instruction);

        text_make_printable(label);
        if (json_array_append_new(parser->steps,
                                  json_merge(json_pack("{ss ss}", "type", type, "label", label), fields)) < 0)
                return complain(parser, "it cannot be read");
        return json_array_size(parser->steps) > STEPS_MAX
                       ? complain(parser, "there are too many instructions")
                       : 0;
}

/* Finds a stage by its name or its number among the first count. Returns its number, or -1. */
static int find_stage(const Parser *parser, const char *name, size_t count) {
        for (size_t i = 0; i < count; i++)
                if (strcasecmp(field_text_or(json_array_get(parser->stages, i), "name", " "), name) == 0 ||
                    streq(FORMAT("%zu", i), name))
                        return (int) i;
        return -1;
}

static int parse_from(Parser *parser, const char *, json_t *words) {
        auto_json json_t *source = expand(word_at(words, 0), parser->globals, false);
        const char *name = json_string_value(source), *alias = word_at(words, 2);

        if (!name || !name[0] ||
            (json_array_size(words) != 1 &&
             (json_array_size(words) != 3 || strcasecmp(word_at(words, 1), "as") != 0)))
                return complain(parser, "it takes an image, and perhaps AS and a name");

        int earlier = find_stage(parser, name, json_array_size(parser->stages));
        json_t *stage = earlier < 0 ? json_pack("{s[ss]}", "shell", "/bin/sh", "-c")
                                    : json_copy(json_array_get(parser->stages, (size_t) earlier));
        json_object_set_new(stage, "name", alias ? json_string(alias) : json_null());
        json_array_append_new(parser->stages, stage);

        const char *template = startswith(name, TEMPLATE_SCHEME);
        return add_step(parser, "from",
                        earlier >= 0 ? json_pack("{si}", "stage", earlier)
                                     : json_pack("{ss}", template ? "template" : "image",
                                                 template ? template : name));
}

static json_t *command_of(const Parser *parser, const char *text) {
        json_t *command = words_from_json(text);

        if (!command) {
                command = json_copy(field(stage_of(parser), "shell"));
                json_array_append_new(command, json_string(text));
        }
        return command;
}

/* Finds "<<WORD" outside quotes, and copies the word. Returns the place of the "<<", or NULL. */
static const char *find_here_document(const char *text, char word[64]) {
        char quote = '\0';

        for (const char *next = text; *next; next++) {
                if (quote ? *next == quote : *next == '"' || *next == '\'')
                        quote = (char) (quote ? '\0' : *next);
                if (quote || !startswith(next, "<<") || (next > text && next[-1] == '<'))
                        continue;

                const char *name = next + 2 + strspn(next + 2, "-\"'");
                if (*name && strchr(LETTERS "_", *name)) {
                        text_format(word, 64, "%.*s", (int) strspn(name, LETTERS DIGITS "_"), name);
                        return next;
                }
        }
        return NULL;
}

/* A here-document is passed on for the shell to read. If the instruction is nothing but a here-document, its
 * text is the script to run. */
static int parse_run(Parser *parser, const char *text, json_t *) {
        char word[64];
        const char *marker = text[0] == '[' ? NULL : find_here_document(text, word);
        bool is_script = marker == text && !strchr(text, ' ');
        auto_buffer Buffer script = {};

        int r = buffer_printf(&script, "%s", is_script ? "" : text);
        while (r >= 0 && marker) {
                size_t length;
                const char *line = lines_take(&parser->lines, &length);

                if (!line)
                        return complain(parser, "its here-document has no end");

                size_t tabs = marker[2] == '-' ? strspn(line, "\t") : 0;
                if (length - tabs == strlen(word) && startswith(line + tabs, word))
                        marker = NULL;
                if (marker || !is_script)
                        r = buffer_printf(&script, "\n%.*s", (int) length, line);
        }
        return r < 0 ? r
                     : add_step(parser, "run",
                                json_pack("{so}", "command", command_of(parser, buffer_data(&script))));
}

static bool needs_real_add(const char *source) {
        static const char *const archives[] = {
                ".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2", ".tar.zst"
        };

        for (size_t i = 0; i < ELEMENTSOF(archives); i++)
                if (strlen(source) > strlen(archives[i]) &&
                    streq(source + strlen(source) - strlen(archives[i]), archives[i]))
                        return true;
        return strstr(source, "://") || startswith(source, "git@");
}

static int parse_copy(Parser *parser, const char *text, json_t *words) {
        auto_json json_t *sources = text[0] == '[' ? words_from_json(text) : json_incref(words);
        size_t count = json_array_size(sources);
        const char *from = field_text(parser->flags, "from"), *mode = field_text(parser->flags, "chmod");
        int stage = from ? find_stage(parser, from, json_array_size(parser->stages) - 1) : -1;

        if (count < 2 || startswith(text, "<<"))
                return complain(parser, "it takes files and a destination, and no here-document");
        if (from ? stage < 0 : !parser->context)
                return complain(parser,
                                from ? "--from must name an earlier stage; give an image a FROM of its own"
                                     : "the build has no context");
        if (mode && !text_is_made_of(mode, "01234567", 1, 4))
                return complain(parser, "--chmod must be octal");

        auto_json json_t *destination = json_incref(json_array_get(sources, count - 1));
        json_array_remove(sources, count - 1);
        for_each_text(source, sources)
                if (strncasecmp(parser->instruction, "add", 3) == 0 && needs_real_add(source))
                        return complain(parser, "ADD only copies here; download or unpack with RUN");

        return add_step(parser, "copy",
                        json_pack("{sO sO ss* so* sO* so* sb}", "sources", sources, "destination",
                                  destination, "blob", from ? NULL : parser->context, "stage",
                                  from ? json_integer(stage) : NULL, "owner", field(parser->flags, "chown"),
                                  "mode", mode ? json_integer(strtol(mode, NULL, 8)) : NULL, "shares_blob",
                                  !from));
}

static int parse_env(Parser *parser, const char *, json_t *words) {
        auto_json json_t *variables = json_object();
        auto_buffer Buffer value = {};

        /* The old form: a name, and then the value. */
        if (json_array_size(words) > 1 && !strchr(word_at(words, 0), '=')) {
                for (size_t i = 1; i < json_array_size(words); i++)
                        (void) buffer_printf(&value, "%s%s", i > 1 ? " " : "", word_at(words, i));
                return add_step(parser, "env",
                                json_pack("{s{ss%}}", "variables", word_at(words, 0), buffer_data(&value),
                                          value.size));
        }

        for_each_text(word, words) {
                size_t length = strcspn(word, "=");

                if (length == 0 || !word[length])
                        return complain(parser, "it takes NAME=value");
                json_object_setn_new(variables, word, length, json_string(word + length + 1));
        }
        return add_step(parser, "env", json_pack("{sO}", "variables", variables));
}

static int parse_arg(Parser *parser, const char *, json_t *words) {
        auto_json json_t *defaults = json_object(), *exact = json_object();

        for_each_text(word, words) {
                size_t length = strcspn(word, "=");
                json_t *value = json_object_getn(parser->given, word, length);

                if (length == 0)
                        return complain(parser, "it takes NAME or NAME=default");
                if (!value && !word[length])
                        value = json_object_getn(parser->globals, word, length);

                if (value)
                        json_object_setn(stage_of(parser) ? exact : parser->globals, word, length, value);
                else if (word[length] && stage_of(parser))
                        json_object_setn_new(defaults, word, length, json_string(word + length + 1));
                else if (word[length])
                        json_object_setn_new(parser->globals, word, length,
                                             expand(word + length + 1, parser->globals, false));
        }
        return stage_of(parser)
                       ? add_step(parser, "arg", json_pack("{sO sO}", "variables", defaults, "exact", exact))
                       : 0;
}

static int parse_workdir(Parser *parser, const char *text, json_t *words) {
        return add_step(parser, "workdir",
                        json_pack("{ss}", "path", json_array_size(words) == 1 ? word_at(words, 0) : text));
}

static int parse_user(Parser *parser, const char *, json_t *words) {
        return json_array_size(words) != 1
                       ? complain(parser, "it takes one name")
                       : add_step(parser, "user", json_pack("{ss}", "user", word_at(words, 0)));
}

static int parse_shell(Parser *parser, const char *text, json_t *) {
        auto_json json_t *shell = words_from_json(text);

        return json_array_size(shell) == 0 ? complain(parser, "it takes an array in JSON")
                                           : json_object_set(stage_of(parser), "shell", shell);
}

static int parse_cmd(Parser *parser, const char *text, json_t *) {
        return json_object_set_new(stage_of(parser),
                                   strncasecmp(parser->instruction, "cmd", 3) == 0 ? "cmd" : "entrypoint",
                                   command_of(parser, text));
}

static int parse_healthcheck(Parser *parser, const char *text, json_t *) {
        if (strcasecmp(text, "none") == 0)
                return json_object_set_new(stage_of(parser), "check", json_null());
        if (strncasecmp(text, "cmd ", 4) != 0)
                return complain(parser, "it takes NONE, or CMD and a command");
        return json_object_set_new(stage_of(parser), "check",
                                   command_of(parser, text + 4 + strspn(text + 4, " ")));
}

static int parse_nothing(Parser *, const char *, json_t *) {
        return 0;
}

/* clang-format off */
static const struct {
        const char *name;
        int (*parse)(Parser *parser, const char *text, json_t *words);
        bool has_words;
        const char *flags[6];
} instructions[] = {
        { "from",        parse_from,        true,  { "platform" } },
        { "arg",         parse_arg,         true,  {} },
        { "run",         parse_run,         false, {} },
        { "copy",        parse_copy,        true,  { "from", "chown", "chmod", "link" } },
        { "add",         parse_copy,        true,  { "chown", "chmod", "link" } },
        { "env",         parse_env,         true,  {} },
        { "workdir",     parse_workdir,     true,  {} },
        { "user",        parse_user,        true,  {} },
        { "shell",       parse_shell,       false, {} },
        { "cmd",         parse_cmd,         false, {} },
        { "entrypoint",  parse_cmd,         false, {} },
        { "healthcheck", parse_healthcheck, false, { "interval", "timeout", "start-period", "start-interval", "retries" } },
        /* These describe a container, and change nothing in it. */
        { "expose",      parse_nothing,     false, {} },
        { "label",       parse_nothing,     false, {} },
        { "maintainer",  parse_nothing,     false, {} },
        { "stopsignal",  parse_nothing,     false, {} },
        { "volume",      parse_nothing,     false, {} },
};
/* clang-format on */

static const char *skip_word(const char *text) {
        text += strcspn(text, " \t");
        return text + strspn(text, " \t");
}

static int parse_instruction(Parser *parser) {
        const char *name = FORMAT("%.*s", (int) strcspn(parser->instruction, " \t"), parser->instruction),
                   *text = skip_word(parser->instruction);
        size_t i = 0;

        while (i < ELEMENTSOF(instructions) && strcasecmp(instructions[i].name, name) != 0)
                i++;
        if (i == ELEMENTSOF(instructions))
                return complain(parser, "that instruction is not supported");
        if (!stage_of(parser) && !STR_IN_SET(instructions[i].name, "from", "arg"))
                return complain(parser, "a FROM must come first");

        json_object_clear(parser->flags);
        for (; startswith(text, "--"); text = skip_word(text)) {
                char *value = FORMAT("%.*s", (int) strcspn(text + 2, " \t"), text + 2);
                const char *flag = strsep(&value, "=");

                if (!str_in_list(flag, instructions[i].flags))
                        return complain(parser, FORMAT("--%.40s is not supported", flag));
                json_object_set_new(parser->flags, flag, json_string(value ? value : ""));
        }

        auto_json json_t *words = instructions[i].has_words ? words_split(text) : NULL;
        if (!text[0] || (instructions[i].has_words && !words))
                return complain(parser, text[0] ? "a quote is left open" : "it needs arguments");
        return instructions[i].parse(parser, text, words);
}

static json_t *apps_of(const json_t *stage) {
        auto_json json_t *command = json_array();

        json_array_extend(command, field(stage, "entrypoint"));
        json_array_extend(command, field(stage, "cmd"));
        if (json_array_size(command) == 0 && !field(stage, "check"))
                return json_array();
        return json_pack("[{sO* sO*}]", "command", json_array_size(command) > 0 ? command : NULL, "ready",
                         field(stage, "check"));
}

int dockerfile_parse(const char *text, const json_t *arguments, const char *context, json_t **ret,
                     Fault *fault) {
        const char *without_mark = startswith(text, BYTE_ORDER_MARK);
        auto_cleanup(parser_done) Parser parser = {
                .lines.next = without_mark ? without_mark : text,
                .given = arguments,
                .context = context,
                .fault = fault,
                .steps = json_array(),
                .globals = json_pack("{ss ss ss}", "TARGETPLATFORM", "linux/amd64", "TARGETOS", "linux",
                                     "TARGETARCH", "amd64"),
                .flags = json_object(),
                .stages = json_array(),
        };
        auto_buffer Buffer instruction = {};

        while ((parser.line = lines_take_instruction(&parser.lines, &instruction)) > 0) {
                parser.instruction = buffer_data(&instruction);

                int r = parse_instruction(&parser);
                if (r < 0)
                        return r;
        }
        if (parser.line < 0)
                return parser.line;
        if (!stage_of(&parser))
                return fail_field(fault, FAULT_INVALID, "dockerfile", "the Dockerfile has no FROM");

        *ret = json_pack("{sO so}", "steps", parser.steps, "apps", apps_of(stage_of(&parser)));
        return *ret ? 0 : -ENOMEM;
}

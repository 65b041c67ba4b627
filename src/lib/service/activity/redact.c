/* redact.c: withholds secrets from command lines, cells and the arguments of requests.
 *
 * A text is hostile, and its author may want to have a command withheld as if it were a secret. So what is
 * withheld by its looks alone never reaches past one word of a shell. */
#include "lib/service/activity/redact.h"

#include "lib/base/buffer.h"
#include "lib/base/key_format.h"
#include "lib/base/text.h"
#include "lib/service/access/tokens.h"
#include "lib/service/guest/session.h"
#include "lib/service/network/placeholders.h"

#define WITHHELD "(withheld)"
#define TOO_LARGE "(too large)"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define PLAIN_WORD LETTERS DIGITS "_-+=.,:/@%"
#define WORD_ENDS " \t\r\n;&|<>()`$'\"\\"

/* A shorter value, such as 1 or true, is in many a command by chance. */
#define VALUE_MIN 8
#define ARGUMENTS_MAX (8 * KIB)

/* A text, which may hold NULs and is followed by one, and what is to stand for each of its first bytes: NULL
 * for the byte itself, an empty name for a secret, or a variable's name. */
typedef struct Mask {
        const char *text;
        size_t size, covered;
        const char **names;
} Mask;

static void hide(Mask *mask, size_t start, size_t length, const char *name) {
        for (size_t i = start; i < MIN(start + length, mask->covered); i++)
                mask->names[i] = name;
}

static void hide_values(Mask *mask, const json_t *variables) {
        const char *name;
        json_t *value;

        json_object_foreach((json_t *) variables, name, value) {
                size_t length = json_string_length(value);
                const char *end = mask->text + MIN(mask->size, mask->covered + length);

                for (const char *next = mask->text;
                     length >= VALUE_MIN &&
                     (next = memmem(next, (size_t) (end - next), json_string_value(value), length));
                     next += length)
                        hide(mask, (size_t) (next - mask->text), length, name);
        }
}

/* If the text begins with what announces a value or a credential, returns where that begins. */
static const char *find_secret(const char *text) {
        static const char *const markers[] = { "Bearer ", "--password=", "--token=", "--api-key=",
                                               PLACEHOLDER_PREFIX RANDOM_PLACEHOLDER_MARK };
        static const char *const prefixes[] = { KEY_PREFIX, TOKEN_PREFIX, ATTACH_TOKEN_PREFIX };
        size_t name = strspn(text, UPPER_CASE) > 0 ? strspn(text, UPPER_CASE DIGITS "_") : 0;

        if (name > 0 && text[name] == '=' && text[name + 1] != '=')
                return text + name + 1 + (text[name + 1] == '"' || text[name + 1] == '\'');
        for (size_t i = 0; i < ELEMENTSOF(markers); i++)
                if (startswith(text, markers[i]))
                        return text + strlen(markers[i]);
        for (size_t i = 0; i < ELEMENTSOF(prefixes); i++) {
                const char *digits = startswith(text, prefixes[i]);

                if (digits && strspn(digits, LOWER_HEX) >= KEY_HEX_DIGITS)
                        return digits;
        }
        return NULL;
}

/* The length of the login in a URL, if the text begins with what follows its scheme. */
static size_t login_length(const char *text) {
        const char *rest = startswith(text, "://");
        size_t length = rest ? strcspn(rest, WORD_ENDS "/@") : 0;

        return length > 0 && rest[length] == '@' ? length : 0;
}

static void hide_secrets(Mask *mask) {
        for (size_t i = 0; i < mask->covered;) {
                const char *text = mask->text + i, *secret = find_secret(text);
                size_t length = secret ? strcspn(secret, WORD_ENDS) : login_length(text);

                if (length > 0) {
                        i = (size_t) ((secret ?: text + strlen("://")) - mask->text);
                        hide(mask, i, length, "");
                        i += length;
                } else {
                        i += MAX(strspn(text, LETTERS DIGITS "_"), 1);
                }
        }
}

/* Appends the start of the masked text, and returns how many of the text's bytes that stands for. */
static size_t apply_mask(const Mask *mask, Buffer *out) {
        size_t done = 0;

        for (int r = 0; r >= 0 && done < mask->covered; done++) {
                const char *name = mask->names[done];
                bool is_mid_character = (mask->text[done] & 0xc0) == 0x80;

                if (MAX(done, out->size) >= SUBJECT_MAX && !is_mid_character)
                        break;
                if (!name)
                        r = buffer_append(out, mask->text + done, 1);
                else if (done == 0 || mask->names[done - 1] != name)
                        r = name[0] ? buffer_printf(out, "${%.64s}", name)
                                    : buffer_append_text(out, WITHHELD);
        }
        return done;
}

static int append_quoted(Buffer *out, const char *word) {
        if (text_is_made_of(word, PLAIN_WORD, 1, SIZE_MAX))
                return buffer_append_text(out, word);
        if (!strchr(word, '\''))
                return buffer_printf(out, "'%s'", word);

        int r = buffer_append_text(out, "\"");
        for (const char *next = word; r >= 0 && *next; next++)
                r = buffer_printf(out, "%s%c", strchr("\"\\$`", *next) ? "\\" : "", *next);
        return r < 0 ? r : buffer_append_text(out, "\"");
}

/* Each of the words is followed by a NUL. */
static json_t *join_quoted(const Buffer *words) {
        const char *start = buffer_data(words);
        auto_buffer Buffer line = {};

        for (const char *word = start; word < start + words->size; word += strlen(word) + 1)
                if ((word > start && buffer_append_text(&line, " ") < 0) || append_quoted(&line, word) < 0)
                        return NULL;
        return json_text_lossy(buffer_data(&line), line.size);
}

void redact_subject(json_t *entry, const json_t *text, const json_t *variables,
                    const json_t *more_variables) {
        auto_buffer Buffer words = {}, shown = {};

        int r = json_is_string(text)
                        ? buffer_append(&words, json_string_value(text), json_string_length(text) + 1)
                        : 0;
        for_each_text(word, text)
                r = r < 0 ? r : buffer_append(&words, word, strlen(word) + 1);
        if (r < 0 || words.size == 0)
                return;

        /* The mask covers a few more bytes than are kept, for the rest of a character. */
        Mask mask = { buffer_data(&words), words.size - 1, MIN(words.size - 1, SUBJECT_MAX + 4), NULL };
        auto_free const char **names = mask.names = calloc(mask.covered + 1, sizeof(char *));
        if (!names)
                return;

        hide_secrets(&mask);
        hide_values(&mask, variables);
        hide_values(&mask, more_variables);
        size_t omitted = mask.size - apply_mask(&mask, &shown);
        if (buffer_append(&shown, "", 1) < 0)
                return;

        json_object_set_new(entry, "subject",
                            json_is_array(text) ? join_quoted(&shown)
                                                : json_text_lossy(buffer_data(&shown), shown.size - 1));
        if (omitted > 0)
                json_object_set_new(field(entry, "details"), "omitted_bytes",
                                    json_integer((json_int_t) omitted));
}

/* Everything in these is kept. */
static const char *const harmless_documents[] = {
        "auto_lifecycle", "egress",        "resources", "tls_interception_exemptions",
        "volumeMounts",   "volume_mounts", NULL,
};

/* These are kept too, but the fields of an object in one are judged by their own names. */
/* clang-format off */
static const char *const harmless_fields[] = {
        /* Of sandboxes and checkpoints. */
        "checkpoint", "count", "cpuCount", "disk_mib", "duration", "idle_action", "idle_timeout", "interval",
        "keep", "label", "memory", "memoryMB", "memory_mib", "name", "pausedRetentionSeconds", "sandboxes",
        "snapshot_id", "snapshot_name", "snapshot_type", "template", "templateID", "timeout", "vcpu",

        /* Of network policies. */
        "allowOut", "allowPublicTraffic", "allow_domains", "allow_internet_access", "credential_header_bindings",
        "credential_reference_id", "denyOut", "domain", "exact_host", "network", "network_credential_rules",
        "network_policy", "policy", "profiles", "tls_interception", "version", "wildcard_domain",

        /* Of commands, files and ports. */
        "append", "context_id", "cwd", "destination", "entries", "language", "mode",
        "new_path", "old_path", "path", "pid", "port", "process",
        "process_id", "protocol", "public", "recursive", "session_id", "signal", "source", "stdin", "user",
        "visibility",
        NULL,
};
/* clang-format on */

static json_t *names_of(const json_t *variables) {
        json_t *names = json_array(), *value;
        const char *name;

        json_object_foreach((json_t *) variables, name, value)
                json_array_append_new(names, json_string(name));
        return names;
}

/* NOLINTNEXTLINE(misc-no-recursion): no request nests deeper than JSON_DEPTH_MAX. */
static json_t *redact_value(const char *name, json_t *value) {
        if (STR_IN_SET(name, "env", "envs", "envVars", "env_vars"))
                return names_of(value);
        if (!str_in_list(name, harmless_fields))
                return str_in_list(name, harmless_documents) ? json_deep_copy(value) : json_string(WITHHELD);
        if (!json_is_array(value) && !json_is_object(value))
                return json_incref(value);

        json_t *kept = json_is_array(value) ? json_array() : json_object(), *member;
        const char *key;

        for_each_item(item, value)
                json_array_append_new(kept, redact_value(name, item));
        json_object_foreach(value, key, member)
                json_object_set_new(kept, key, redact_value(key, member));
        return kept;
}

/* A part of a body that its schema leaves opaque may hold a NUL. The database cannot store one, and would
 * fail the whole batch of entries. */
/* NOLINTNEXTLINE(misc-no-recursion): no request nests deeper than JSON_DEPTH_MAX. */
static bool holds_nul(json_t *value) {
        const char *key;
        json_t *member;

        for_each_item(item, value)
                if (holds_nul(item))
                        return true;
        json_object_foreach(value, key, member)
                if (holds_nul(member))
                        return true;
        return json_is_string(value) && strlen(json_string_value(value)) != json_string_length(value);
}

json_t *redact_arguments(const json_t *arguments) {
        json_t *kept = json_object(), *value;
        size_t room = ARGUMENTS_MAX;
        const char *name;

        json_object_foreach((json_t *) arguments, name, value) {
                size_t overhead = strlen(name) + sizeof(TOO_LARGE);

                /* A command is the entry's subject, and the sandbox is the record's. */
                if (STR_IN_SET(name, "command", "sandbox_id") || json_is_null(value) || overhead > room)
                        continue;

                auto_json json_t *redacted =
                        holds_nul(value) ? json_string(WITHHELD) : redact_value(name, value);
                size_t size = json_dumpb(redacted, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
                bool fits = size <= (room - overhead) / 2;

                json_object_set_new(kept, name, fits ? json_incref(redacted) : json_string(TOO_LARGE));
                room -= overhead + (fits ? size : 0);
        }
        return kept;
}

/* file.c: settings as people type them: NAME = VALUE lines, and a [MAC address] section for each machine. */
#include <iconv.h>
#include <ini.h>

#include "lib/base/buffer.h"
#include "lib/base/text.h"
#include "lib/settings/settings.h"
#include "lib/settings/values.h"

#define LINE_MAX_BYTES 8192

typedef struct Parse {
        const char *rest;
        int line;
        const json_t *macs;
        SettingsFile *file;
        json_t *top, *own; /* The changes before the first section, and in this machine's. */
        json_t *top_lines, *own_lines;
        Fault *fault;
} Parse;

void settings_file_done(SettingsFile *file) {
        json_decref(file->settings);
        json_decref(file->lines);
        json_decref(file->sections);
        *file = (SettingsFile) {};
}

/* Notepad's "Unicode" is UTF-16 with a byte order mark. */
static int decode(const char *data, size_t size, Buffer *out, Fault *fault) {
        bool is_utf16 = size >= 2 && (memcmp(data, "\xff\xfe", 2) == 0 || memcmp(data, "\xfe\xff", 2) == 0);
        size_t room = 2 * size;
        char *end = buffer_reserve(out, room + 1);
        if (!end)
                return -ENOMEM;

        if (is_utf16) {
                iconv_t converter = iconv_open("UTF-8", "UTF-16");
                if (converter == (iconv_t) -1)
                        return negative_errno();
                size_t result = iconv(converter, (char **) &data, &size, &end, &room);
                iconv_close(converter);
                if (result == SIZE_MAX)
                        return fail(fault, FAULT_INVALID, "the file is not valid UTF-16; save it as UTF-8");
        } else
                end = mempcpy(end, data, size);

        *end = '\0';
        out->size = (size_t) (end - buffer_data(out));
        if (startswith(buffer_data(out), BYTE_ORDER_MARK))
                buffer_consume(out, 3);
        if (memchr(buffer_data(out), '\0', out->size))
                return fail(fault, FAULT_INVALID, "the file is not plain text; save it as UTF-8");
        return 0;
}

/* inih tells its handler no line numbers, so they are counted here. */
static char *next_line(char *out, int size, void *userdata) {
        Parse *parse = userdata;
        if (parse->rest[0] == '\0' || parse->fault->kind != FAULT_NONE)
                return NULL;

        size_t length = strcspn(parse->rest, "\r\n");
        parse->line++;
        if (length >= (size_t) size - 1) {
                fault_set(parse->fault, FAULT_INVALID, "it is longer than %d characters", size - 2);
                return NULL;
        }

        text_format(out, (size_t) size, "%.*s", (int) length, parse->rest);
        parse->rest += length + (startswith(parse->rest + length, "\r\n") ? 2 : parse->rest[length] != '\0');

        /* Text that was copied from a web page has no-break spaces. */
        for (char *space = strstr(out, "\u00a0"); space; space = strstr(space, "\u00a0")) {
                *space = ' ';
                memmove(space + 1, space + 2, strlen(space + 2) + 1);
        }
        return out;
}

static int take_setting(Parse *parse, const char *section, const char *name, const char *value) {
        json_t *changes = parse->top, *lines = parse->top_lines;
        char mac[MAC_SIZE];

        if (section[0]) {
                if (!mac_parse(section, mac))
                        return fail(
                                parse->fault, FAULT_INVALID,
                                "its section [%.40s] must be named by a MAC address, such as [52:54:00:12:34:56]",
                                section);
                if (!array_has_text(parse->file->sections, mac))
                        json_array_append_new(parse->file->sections, json_string(mac));
                if (!array_has_text(parse->macs, mac))
                        return 0;
                changes = parse->own;
                lines = parse->own_lines;
        }

        const Setting *setting = setting_find(name, parse->fault);
        if (!setting)
                return FAULTED;
        if (field(lines, setting->name) && setting->type != SETTING_LIST && setting->type != SETTING_LINES)
                return fail(parse->fault, FAULT_INVALID, "%s is set on line %d already", setting->name,
                            (int) field_int(lines, setting->name));

        json_object_set_new(lines, setting->name, json_integer(parse->line));
        return setting_put_typed(changes, setting, value, parse->fault);
}

static int on_setting(void *userdata, const char *section, const char *name, const char *value) {
        Parse *parse = userdata;

        int r = take_setting(parse, section, name, value);
        if (r < 0)
                fault_ensure(parse->fault, r);
        return r >= 0;
}

static int parse_lines(const char *text, const json_t *macs, SettingsFile *file, json_t **ret, Fault *fault) {
        auto_json json_t *top = json_object(), *own = json_object(), *own_lines = json_object();
        Parse parse = { text, 0, macs, file, top, own, file->lines, own_lines, fault };

        ini_allow_multiline = false;
        ini_stop_on_first_error = true;
        ini_inline_comment_prefixes = "#";
        ini_max_line = LINE_MAX_BYTES;

        *fault = (Fault) {};
        if (ini_parse_stream(next_line, &parse, on_setting, &parse) != 0 || fault->kind != FAULT_NONE)
                return fail(fault, FAULT_INVALID, "line %d: %s", parse.line,
                            fault->kind != FAULT_NONE
                                    ? fault->message
                                    : "expected NAME = VALUE, a [MAC address] or a # comment");

        /* An empty file is more likely a save that failed than a choice of every default, and a set-up cannot
         * be taken back. */
        if (json_object_size(top) == 0 && json_array_size(file->sections) == 0)
                return fail(fault, FAULT_INVALID, "the file holds no setting");

        if (json_object_update(top, own) < 0 || json_object_update(file->lines, own_lines) < 0)
                return -ENOMEM;
        *ret = TAKE_PTR(top);
        return 0;
}

int settings_parse(const char *data, size_t size, const json_t *macs, SettingsFile *file, Fault *fault) {
        auto_buffer Buffer decoded = {};
        auto_json json_t *changes = NULL;
        json_error_t error;

        *file = (SettingsFile) { .lines = json_object(), .sections = json_array() };
        if (size > SETTINGS_FILE_MAX)
                return fail(fault, FAULT_INVALID, "the file is larger than 1 MiB");

        int r = decode(data, size, &decoded, fault);
        if (r < 0)
                return r;

        const char *text = decoded.size > 0 ? buffer_data(&decoded) : "";
        if (startswith(text, "{\\rtf"))
                return fail(fault, FAULT_INVALID, "the file is rich text; save it as plain text");
        if (text[strspn(text, " \t\r\n")] != '{')
                r = parse_lines(text, macs, file, &changes, fault);
        else {
                changes = json_loads(text, JSON_REJECT_DUPLICATES, &error);
                if (!changes)
                        return fail(fault, FAULT_INVALID, "line %d: not valid JSON: %s", error.line,
                                    error.text);
        }
        if (r < 0)
                return r;

        r = settings_merge(NULL, changes, &file->settings, fault);
        return r == FAULTED ? settings_file_blame(file, fault) : r;
}

int settings_file_blame(const SettingsFile *file, Fault *fault) {
        int line = fault->n_details > 0 ? (int) field_int(file->lines, fault->details[0].value) : 0;

        return line > 0 ? fail(fault, fault->kind, "line %d: %s", line, fault->message) : FAULTED;
}

/* output.c: prints lines, tables, CSV and JSON, and escapes whatever a terminal would act on. */
#include "spacectl/cli/output.h"

#include <inttypes.h>
#include <wchar.h>

#include "lib/base/clock.h"
#include "lib/base/csv.h"
#include "lib/base/text.h"

#define COLUMN_GAP 2
#define CELL_SIZE 256

/* These count as printable, but reorder the rest of the line. */
static bool changes_direction(wchar_t c) {
        return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069) || c == 0x200e || c == 0x200f;
}

size_t print_escaped(FILE *file, const char *text) {
        size_t width = 0;

        for (size_t left = strlen(text); left > 0;) {
                wchar_t c;
                size_t size = mbrtowc(&c, text, left, &(mbstate_t) {});
                int columns = size > left || changes_direction(c) ? -1 : wcwidth(c);

                if (columns < 0) {
                        size = 1;
                        columns = sizeof("\\xNN") - 1;
                        if (file)
                                fprintf(file, "\\x%02x", (unsigned char) *text);
                } else if (file)
                        fwrite(text, 1, size, file);

                width += (size_t) columns;
                text += size;
                left -= size;
        }
        return width;
}

void print_line(const char *text) {
        print_escaped(stdout, text);
        putchar('\n');
}

void print_entry(const char *label, const char *text) {
        printf("%-11s", label);
        print_line(text);
}

void print_json(const json_t *value) {
        json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
}

void print_json_line(FILE *file, const json_t *value) {
        json_dumpf(value, file, JSON_COMPACT | JSON_ENSURE_ASCII);
        fputc('\n', file);
}

void print_fields(const json_t *object) {
        const char *name;
        json_t *value;

        json_object_foreach((json_t *) object, name, value) {
                auto_free char *text = json_is_string(value) ? strdup(json_string_value(value))
                                                             : json_dumps(value, JSON_ENCODE_ANY);

                print_escaped(stdout, FORMAT("%-23s ", name));
                print_line(text && text[0] && !json_is_null(value) ? text : "-");
        }
}

/* Returns the text of a cell, or the column's title if the row is NULL. */
static const char *cell(const Column *column, const json_t *row, char scratch[CELL_SIZE]) {
        if (!row)
                return column->title;

        const char *key = column->key, *dot = strchr(key, '.');
        const json_t *value =
                dot ? field(json_object_getn(row, key, (size_t) (dot - key)), dot + 1) : field(row, key);
        if (json_is_integer(value))
                return text_format(scratch, CELL_SIZE, "%" PRId64, (int64_t) json_integer_value(value));
        if (json_is_real(value))
                return text_format(scratch, CELL_SIZE, "%.3f", json_real_value(value));

        const char *text =
                json_is_array(value) ? json_join(value, " ", scratch, CELL_SIZE) : json_string_value(value);
        usec_t time;
        if ((streq(strrchr(key, '_'), "_at") || STR_IN_SET(key, "start", "end")) &&
            timestamp_parse(text, &time) >= 0)
                return text_format(scratch, CELL_SIZE, "%.19sZ", timestamp_format(time).text);
        return text && *text ? text : "-";
}

static void print_row(const Column *columns, const size_t *widths, const json_t *row) {
        char scratch[CELL_SIZE];

        for (size_t i = 0; i < COLUMNS_MAX && columns[i].title; i++) {
                size_t width = print_escaped(stdout, cell(&columns[i], row, scratch));
                if (columns[i + 1].title)
                        printf("%*s", (int) (widths[i] - width + COLUMN_GAP), "");
        }
        putchar('\n');
}

void print_table(const Column *columns, const json_t *rows) {
        size_t widths[COLUMNS_MAX] = {};
        char scratch[CELL_SIZE];

        /* The row after the last is NULL, which measures the titles. */
        for (size_t row = 0; row <= json_array_size(rows); row++)
                for (size_t i = 0; i < COLUMNS_MAX && columns[i].title; i++) {
                        size_t width =
                                print_escaped(NULL, cell(&columns[i], json_array_get(rows, row), scratch));
                        widths[i] = MAX(widths[i], width);
                }

        print_row(columns, widths, NULL);
        for (size_t row = 0; row < json_array_size(rows); row++)
                print_row(columns, widths, json_array_get(rows, row));
}

static void print_csv_row(const Column *columns, const json_t *row) {
        char scratch[CELL_SIZE];

        for (const Column *column = columns; column->title; column++) {
                const char *text = row ? cell(column, row, scratch) : column->key;
                const json_t *value = field(row, column->key);
                auto_buffer Buffer escaped = {};

                /* A number, or the dash of an empty cell, is not a user's text. */
                (void) (value && !json_is_number(value) ? csv_append_text : buffer_append_text)(&escaped,
                                                                                                text);
                printf("%.*s%s", (int) escaped.size, buffer_data(&escaped), column[1].title ? "," : "\n");
        }
}

void print_csv(const Column *columns, const json_t *rows) {
        print_csv_row(columns, NULL);
        for_each_item(row, rows)
                print_csv_row(columns, row);
}

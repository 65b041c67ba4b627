/* output.h: printing what the server sent. Names are chosen by other people, and guests word some
 * messages, so none of it reaches a terminal unescaped. */
#pragma once

#include "lib/base/json.h"

/* Writes what is not printable as \xNN. Returns the width in columns; with no file it only measures. */
size_t print_escaped(FILE *file, const char *text);

void print_line(const char *text);
void print_entry(const char *label, const char *text);
void print_json(const json_t *value);
void print_json_line(FILE *file, const json_t *value);
/* A line for each field of an object. */
void print_fields(const json_t *object);

typedef struct Column {
        const char *title;
        /* The key of a string, a number or an array of strings in each row, or "object.key" for one a level
         * down. */
        const char *key;
} Column;

#define COLUMNS_MAX 12

/* Prints an array of objects. The columns end with an empty entry. */
void print_table(const Column *columns, const json_t *rows);
void print_csv(const Column *columns, const json_t *rows);

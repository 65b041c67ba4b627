/* words.h: the lines and the words of a Dockerfile. */
#pragma once

#include "lib/base/buffer.h"

typedef struct Lines {
        const char *next;
        unsigned number; /* Of the last line that was taken. */
} Lines;

/* The next line as it is, without its end; or NULL. */
const char *lines_take(Lines *lines, size_t *ret_length);

/* The next instruction, with its continuations joined and no comments, and a NUL after it. Returns the number
 * of its first line, or 0 at the end. */
int lines_take_instruction(Lines *lines, Buffer *out);

/* Splits at spaces outside quotes, and drops the quotes. What they or a backslash protected is escaped for
 * expand(). NULL if a quote is left open. */
json_t *words_split(const char *text);

/* An array of strings in JSON, or NULL. */
json_t *words_from_json(const char *text);

/* words.h: the lines and the words of a Dockerfile. */
#pragma once

#include "lib/base/buffer.h"

typedef struct Lines {
        const char *next;
        const char *instruction; /* Where the last one that was taken begins. */
        char escape;             /* What continues a line. */
} Lines;

/* The text must end its lines with a bare line feed. */
Lines lines_of(const char *text);

/* The next instruction, with its continuations joined and no comments, and a NUL after it. Returns 1, or 0 at
 * the end. */
int lines_take_instruction(Lines *lines, Buffer *out);

/* Passes over the text of the here-documents that the instruction opens. */
void lines_skip_here_documents(Lines *lines, const char *instruction);

/* Splits at spaces outside quotes, and drops the quotes. What they or a backslash protected is escaped for
 * expand(). NULL if a quote is left open. */
json_t *words_split(const char *text);

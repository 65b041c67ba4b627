/* input.h: what does not fit on a command line, or must not be on one. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/json.h"

/* For both, "-" is standard input. The file must be text in UTF-8. A byte order mark is left out, and a NUL
 * follows the text. */
int input_text(const char *path, size_t max, Buffer *out);
int input_json(const char *path, json_t **ret);

/* Sets the key to what standard input holds, or to the answer at a prompt. */
int input_secret(json_t *object, const char *key);

/* The same for one of several, each of which is a line. */
int input_line(json_t *object, const char *key, const char *noun);

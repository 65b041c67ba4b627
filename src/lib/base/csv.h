/* csv.h: writes other people's text as a field of CSV that a spreadsheet and a terminal both take as text. */
#pragma once

#include "lib/base/buffer.h"

/* Takes UTF-8. A field that could be a formula gets an apostrophe before it, and each byte of a control
 * character, line ends included, is written as \xNN. */
int csv_append_text(Buffer *out, const char *text);

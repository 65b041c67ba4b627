/* csv.c: quotes and escapes one field of CSV. */
#include "lib/base/csv.h"

/* The length of the control character that the text begins with, or 0. In UTF-8 the C1 controls begin with
 * 0xc2, and those that change the direction of a line with 0xe2. */
static size_t control_length(const unsigned char *text) {
        if (text[0] < ' ' || text[0] == 0x7f)
                return 1;
        if (text[0] == 0xc2 && text[1] >= 0x80 && text[1] < 0xa0)
                return 2;
        if (text[0] == 0xe2 && text[1] == 0x80)
                return text[2] >= 0xaa && text[2] <= 0xae ? 3 : 0;
        return text[0] == 0xe2 && text[1] == 0x81 && text[2] >= 0xa6 && text[2] <= 0xa9 ? 3 : 0;
}

int csv_append_text(Buffer *out, const char *text) {
        /* Spreadsheets in many locales split at semicolons too. They also run a formula that follows spaces.
         */
        const char *quote = strpbrk(text, "\",;") ? "\"" : "";
        char first = text[strspn(text, " ")];
        size_t to_escape = 0;

        int r = buffer_printf(out, "%s%s", quote, first && strchr("=+-@", first) ? "'" : "");
        for (const unsigned char *next = (const unsigned char *) text; r >= 0 && *next; next++) {
                to_escape = to_escape > 1 ? to_escape - 1 : control_length(next);
                r = to_escape > 0  ? buffer_printf(out, "\\x%02x", *next)
                    : *next == '"' ? buffer_append_text(out, "\"\"")
                                   : buffer_append(out, next, 1);
        }
        return r < 0 ? r : buffer_append_text(out, quote);
}

/* download.c: parses Range, and formats Content-Disposition. */
#include "lib/http/download.h"

#include <strings.h>

#include "lib/base/text.h"

#define UNIT "bytes="
#define ABSENT (-1)

/* Moves past the digits. A number that is too large for any file counts as the largest. */
static int64_t take_number(const char **text) {
        size_t digits = strspn(*text, DIGITS);
        int64_t number = digits > 0 ? strtoll(*text, NULL, 10) : ABSENT;

        *text += digits;
        return number;
}

int byte_range_parse(const char *header, int64_t size, ByteRange *ret) {
        if (strncasecmp(header, UNIT, strlen(UNIT)) != 0)
                return 0;

        const char *next = header + strlen(UNIT);
        int64_t first = take_number(&next);
        if (*next++ != '-')
                return 0;

        int64_t last = take_number(&next);
        if (*next || (first == ABSENT && last == ABSENT) || (last != ABSENT && last < first))
                return 0;

        int64_t offset = first == ABSENT ? MAX(size - last, 0) : first;
        if (offset >= size)
                return -ERANGE;

        int64_t end = first == ABSENT || last == ABSENT ? size : MIN(last, size - 1) + 1;
        *ret = (ByteRange) { offset, end - offset };
        return 1;
}

/* "filename*" has the exact name (RFC 8187). "filename" is for clients such as curl, which read only that. */
int disposition_format(const char *name, Buffer *out) {
        int r = buffer_append_text(out, "attachment; filename=\"");

        for (const char *c = name; r >= 0 && *c; c++)
                r = buffer_append(out, *c >= ' ' && *c <= '~' && !strchr("\"\\%", *c) ? c : "_", 1);
        if (r >= 0)
                r = buffer_append_text(out, "\"; filename*=UTF-8''");
        for (const char *c = name; r >= 0 && *c; c++)
                r = strchr(LETTERS DIGITS "-._~", *c) ? buffer_append(out, c, 1)
                                                      : buffer_printf(out, "%%%02X", (uint8_t) *c);
        return r < 0 ? r : buffer_printf(out, "%s", "");
}

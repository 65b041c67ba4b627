/* xml.c: searches for tags. */
#include "objstore/xml.h"

#include "lib/base/text.h"

static const char *find(const Buffer *answer, const char *tag) {
        return memmem(buffer_data(answer), answer->size, tag, strlen(tag));
}

bool xml_has(const Buffer *answer, const char *element) {
        return find(answer, FORMAT("</%s>", element));
}

bool xml_text(const Buffer *answer, const char *element, char *out, size_t size) {
        const char *tag = FORMAT("<%s>", element);
        const char *start = find(answer, tag), *end = find(answer, FORMAT("</%s>", element));

        if (!start || !end || end < start + strlen(tag))
                return false;

        start += strlen(tag);
        if ((size_t) (end - start) >= size)
                return false;

        text_format(out, size, "%.*s", (int) (end - start), start);
        return true;
}

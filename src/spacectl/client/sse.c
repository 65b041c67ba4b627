/* sse.c: parses server-sent events. The API sends one JSON object per event, on one line, and names its type
 * inside. */
#include "spacectl/client/sse.h"

#include "lib/base/text.h"

typedef struct Span {
        const char *start;
        size_t size;
} Span;

void event_done(Event *event) {
        json_decref(event->data);
}

static void match_field(Span line, const char *prefix, Span *value) {
        size_t skip = strlen(prefix);
        if (line.size < skip || memcmp(line.start, prefix, skip) != 0)
                return;

        if (line.size > skip && line.start[skip] == ' ')
                skip++;
        *value = (Span) { line.start + skip, line.size - skip };
}

/* Returns the size of the lines up to and including the first empty one, or 0 if that has not come. */
static size_t scan_block(const Buffer *buffer, Span *id, Span *data) {
        const char *start = buffer_data(buffer), *newline;

        for (size_t offset = 0; (newline = memchr(start + offset, '\n', buffer->size - offset));) {
                Span line = { start + offset, (size_t) (newline - start) - offset };
                offset += line.size + 1;
                if (line.size > 0 && line.start[line.size - 1] == '\r')
                        line.size--;
                if (line.size == 0)
                        return offset;

                match_field(line, "id:", id);
                match_field(line, "data:", data);
        }
        return 0;
}

int sse_next(Buffer *buffer, Event *ret) {
        for (;;) {
                Span id = {}, data = {};
                size_t size = scan_block(buffer, &id, &data);
                if (size == 0)
                        return 0;
                if (!data.start) {
                        buffer_consume(buffer, size);
                        continue;
                }

                int64_t number = -1;
                if (id.start &&
                    parse_decimal(FORMAT("%.*s", (int) id.size, id.start), INT64_MAX, &number) < 0)
                        return -EBADMSG;

                auto_json json_t *object = json_loadb(data.start, data.size, 0, NULL);
                if (!json_is_object(object))
                        return -EBADMSG;

                buffer_consume(buffer, size);
                *ret = (Event) { .id = number, .data = TAKE_PTR(object) };
                return 1;
        }
}

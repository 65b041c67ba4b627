/* response_head.c: mends the head of a response line by line, in place, as each line ends. */
#include "gateway/http/response_head.h"

#include <ctype.h>

#include "gateway/http/head.h"
#include "lib/base/text.h"

#define PROTOCOL "HTTP/"
#define CONTENT_LENGTH "content-length:"
#define LINE_END "\r\n"

static char *text_of(const ResponseHead *head) {
        return head->text.memory + head->text.start;
}

static void cut_out(ResponseHead *head, size_t from, size_t to) {
        memmove(text_of(head) + from, text_of(head) + to, head->text.size - to);
        head->text.size -= to - from;
}

static void remove_space_before_colon(ResponseHead *head) {
        const char *text = text_of(head),
                   *colon = memchr(text + head->line_start, ':', head->text.size - head->line_start);
        if (!colon)
                return;

        size_t name_end = (size_t) (colon - text);
        while (isblank((unsigned char) text[name_end - 1]))
                name_end--;
        if (text + name_end < colon)
                cut_out(head, name_end, (size_t) (colon - text));
}

/* A second Content-Length that differs from the first is left for llhttp to refuse. */
static bool repeats_length(ResponseHead *head) {
        const char *line = text_of(head) + head->line_start, *end = text_of(head) + head->text.size;
        int64_t length;

        if ((size_t) (end - line) < strlen(CONTENT_LENGTH) ||
            strncasecmp(line, CONTENT_LENGTH, strlen(CONTENT_LENGTH)) != 0)
                return false;

        for (line += strlen(CONTENT_LENGTH); line < end && isblank((unsigned char) *line);)
                line++;
        while (end > line && isblank((unsigned char) end[-1]))
                end--;
        if (parse_decimal(FORMAT("%.*s", (int) (end - line), line), INT64_MAX, &length) < 0)
                return false;
        if (head->has_length)
                return length == head->length;

        head->has_length = true;
        head->length = length;
        return false;
}

/* The text ends with a line whose LF has been left out. */
static int end_line(ResponseHead *head) {
        size_t start = head->line_start;

        if (head->text.size > start && text_of(head)[head->text.size - 1] == '\r')
                head->text.size--;

        if (head->text.size == start) {
                if (start == 0)
                        return 0; /* Some servers end a body with a line end that its length does not count.
                                   */
                head->is_whole = true;
        } else if (start > 0 && isblank((unsigned char) text_of(head)[start]))
                cut_out(head, start - strlen(LINE_END), start);
        else if (start > 0) {
                remove_space_before_colon(head);
                if (repeats_length(head)) {
                        head->text.size = start;
                        return 0;
                }
        }

        int r = head_add_part(&head->text, LINE_END, strlen(LINE_END));
        head->line_start = head->text.size;
        return r;
}

static bool may_be_http(const Buffer *text) {
        return strncmp(buffer_data(text), PROTOCOL, MIN(text->size, strlen(PROTOCOL))) == 0 ||
               (text->size == 1 && buffer_data(text)[0] == '\r');
}

ssize_t response_head_feed(ResponseHead *head, const char *data, size_t size) {
        size_t used = 0;

        while (used < size && !head->is_whole) {
                const char *line_feed = memchr(data + used, '\n', size - used);
                size_t length = line_feed ? (size_t) (line_feed - data) - used : size - used;

                int r = head_add_part(&head->text, data + used, length);
                if (r >= 0 && head->line_start == 0 && !may_be_http(&head->text))
                        r = -ENOMSG;
                if (r >= 0 && line_feed)
                        r = end_line(head);
                if (r < 0)
                        return r;
                used += length + (line_feed != NULL);
        }
        return (ssize_t) used;
}

void response_head_reset(ResponseHead *head) {
        buffer_consume(&head->text, head->text.size);
        *head = (ResponseHead) { .text = head->text };
}

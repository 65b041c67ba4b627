/* head.c: collects and searches the header fields of one message. */
#include "gateway/http/head.h"

#include "lib/base/text.h"

int head_add_part(Head *head, const void *data, size_t size) {
        return head->size + size > HEAD_SIZE_MAX ? -E2BIG : buffer_append(head, data, size);
}

int head_end_part(Head *head) {
        return head_add_part(head, "", 1);
}

bool head_next(const Head *head, Field *cursor) {
        const char *end = buffer_data(head) + head->size;
        const char *name = cursor->name ? cursor->value + strlen(cursor->value) + 1 : buffer_data(head);
        const char *name_end = memchr(name, '\0', (size_t) (end - name));

        if (!name_end || !memchr(name_end + 1, '\0', (size_t) (end - name_end - 1)))
                return false;

        *cursor = (Field) { name, name_end + 1 };
        return true;
}

const char *head_get(const Head *head, const char *name, size_t *ret_count) {
        const char *first = NULL;
        size_t count = 0;

        for_each_field(each, head)
                if (same_token(each.name, name) && count++ == 0)
                        first = each.value;
        if (ret_count)
                *ret_count = count;
        return first;
}

bool authority_parse(const char *text, size_t length, char ret_name[HOST_NAME_SIZE], uint16_t *ret_port) {
        const char *colon = memchr(text, ':', length);
        size_t host_length = colon ? (size_t) (colon - text) : length;
        int64_t port = 0;
        Ip ip;

        ret_name[0] = '\0';
        if (length > HOST_NAME_SIZE + strlen(":65535") ||
            (colon && (parse_decimal(FORMAT("%.*s", (int) (length - host_length - 1), colon + 1), UINT16_MAX,
                                     &port) < 0 ||
                       port == 0)))
                return false;

        *ret_port = (uint16_t) port;
        return host_name_parse(text, host_length, ret_name) ||
               ip_parse(FORMAT("%.*s", (int) host_length, text), &ip);
}

/* head.c: collects and searches the header fields of one message. */
#include "gateway/http/head.h"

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

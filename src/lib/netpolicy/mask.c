/* mask.c: overwrites secrets in whole texts and in streams. */
#include "lib/netpolicy/mask.h"

#define GRPC_HEADER_SIZE 5

int needles_add(Needles *needles, const char *text) {
        size_t place = 0;

        for (; place < needles->count && strlen(needles->items[place]) >= strlen(text); place++)
                if (streq(needles->items[place], text))
                        return 0;

        char **items = reallocarray(needles->items, needles->count + 1, sizeof(char *));
        if (!items)
                return -ENOMEM;
        needles->items = items;

        char *copy = strdup(text);
        if (!copy)
                return -ENOMEM;

        memmove(items + place + 1, items + place, (needles->count++ - place) * sizeof(char *));
        items[place] = copy;
        return 0;
}

void needles_done(Needles *needles) {
        for (size_t i = 0; i < needles->count; i++)
                free(needles->items[i]);
        free(needles->items);
        *needles = (Needles) {};
}

void mask_text(const Needles *needles, char *data, size_t size) {
        for (size_t i = 0; size > 0 && i < needles->count; i++) {
                size_t length = strlen(needles->items[i]);

                for (char *at = data;
                     (at = memmem(at, size - (size_t) (at - data), needles->items[i], length)); at += length)
                        memset(at, '*', length);
        }
}

static int release(Mask *mask, const char *data, size_t size, bool is_last, Buffer *out) {
        Buffer *held = &mask->held;
        size_t kept = 0,
               most = is_last || mask->needles->count == 0 ? 0 : strlen(mask->needles->items[0]) - 1;

        int r = buffer_append(held, data, size);
        if (r < 0)
                return r;

        char *text = held->memory + held->start;
        mask_text(mask->needles, text, held->size);
        while (kept < MIN(most, held->size) && text[held->size - 1 - kept] >= ' ' &&
               text[held->size - 1 - kept] <= '~')
                kept++;

        r = buffer_append(out, text, held->size - kept);
        buffer_consume(held, held->size - kept);
        return r;
}

/* Follows gRPC's framing, and returns how many of these bytes belong to messages that end within them. */
static size_t whole_messages(Mask *mask, const uint8_t *data, size_t size) {
        size_t whole = 0;

        for (size_t at = 0; at < size;) {
                if (mask->header_size < GRPC_HEADER_SIZE) {
                        mask->message_left =
                                mask->header_size++ == 0 ? 0 : mask->message_left << 8 | data[at];
                        at++;
                } else {
                        uint32_t taken = (uint32_t) MIN(mask->message_left, size - at);
                        mask->message_left -= taken;
                        at += taken;
                }
                if (mask->header_size == GRPC_HEADER_SIZE && mask->message_left == 0) {
                        mask->header_size = 0;
                        whole = at;
                }
        }
        return whole;
}

int mask_feed(Mask *mask, const char *data, size_t size, bool is_last, Buffer *out) {
        size_t whole = mask->is_grpc ? whole_messages(mask, (const uint8_t *) data, size) : 0;

        int r = whole > 0 ? release(mask, data, whole, true, out) : 0;
        return r < 0 ? r : release(mask, data + whole, size - whole, is_last, out);
}

void mask_done(Mask *mask) {
        buffer_done(&mask->held);
        *mask = (Mask) {};
}

/* mask.h: hides secrets in what a server sends back. Each is overwritten with as many asterisks, so no length
 * changes. */
#pragma once

#include "lib/base/buffer.h"

/* The texts to search for and mask. */
typedef struct Needles {
        char **items; /* Printable ASCII, the longest first. */
        size_t count;
} Needles;

int needles_add(Needles *needles, const char *text);
void needles_done(Needles *needles);

void mask_text(const Needles *needles, char *data, size_t size);

/* Masks text that comes in pieces. The end of a piece is held back if a secret could begin there. That is
 * judged only by the secrets' length and alphabet, and never by their contents: otherwise a guest could have
 * its guesses echoed, and learn a secret byte by byte from what is held back. */
typedef struct Mask {
        const Needles *needles;
        Buffer held;

        /* The end of a gRPC message is never held back, since the peer may wait for a reply to it. */
        bool is_grpc;
        uint8_t header_size;
        uint32_t message_left;
} Mask;

/* Appends what is safe to pass on: everything, if this piece is the last. */
int mask_feed(Mask *mask, const char *data, size_t size, bool is_last, Buffer *out);
void mask_done(Mask *mask);

/* encoding.h: base64 and SHA-256, through OpenSSL. */
#pragma once

#include "lib/base/buffer.h"

/* Standard alphabet, padded. Both append to out. */
int base64_encode(const void *data, size_t size, Buffer *out);
int base64_decode(const char *text, size_t length, Buffer *out);

typedef struct Digest {
        char text[65];
} Digest;

Digest sha256_hex(const void *data, size_t size);

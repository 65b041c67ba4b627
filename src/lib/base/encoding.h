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
/* Equal values hash alike, whatever the order of their keys. */
int sha256_of_json(const json_t *value, Digest *ret);

/* For data that comes in pieces. Zero-initialised, it has had none. */
typedef struct Hasher {
        struct evp_md_ctx_st *context;
} Hasher;

void hasher_done(Hasher *hasher);
int hasher_add(Hasher *hasher, const void *data, size_t size);
int hasher_finish(Hasher *hasher, Digest *ret);

/* part.c: compresses and encrypts a part, and the reverse. */
#include "objstore/part.h"

#include <endian.h>
#include <openssl/evp.h>
#include <zstd.h>

#include "lib/base/text.h"

#define KEY_SIZE ((size_t) 32)
#define COMPRESSION_LEVEL 1

DEFINE_CLEANUP(EVP_CIPHER_CTX *, EVP_CIPHER_CTX_free)

/* Encrypts or decrypts in place, which in CTR mode is the same. The part's number is the high half of the
 * counter, so no two parts of a parcel share any of the key stream. */
static int apply_cipher(Buffer *data, const char *hex_key, uint64_t number) {
        auto_cleanup(EVP_CIPHER_CTX_freep) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
        uint8_t *bytes = (uint8_t *) buffer_data(data);
        const uint64_t counter[2] = { htobe64(number) };
        auto_buffer Buffer key = {};
        int size;

        if (!text_is_made_of(hex_key, LOWER_HEX, 2 * KEY_SIZE, 2 * KEY_SIZE))
                return -EINVAL;
        return cipher && buffer_append_hex(&key, hex_key) >= 0 &&
                               EVP_EncryptInit_ex2(cipher, EVP_aes_256_ctr(),
                                                   (const uint8_t *) buffer_data(&key),
                                                   (const uint8_t *) counter, NULL) &&
                               EVP_EncryptUpdate(cipher, bytes, &size, bytes, (int) data->size)
                       ? 0
                       : -ENOMEM;
}

int part_encode(const Buffer *plain, const char *key, uint64_t number, Buffer *out) {
        buffer_consume(out, out->size);

        char *room = buffer_reserve(out, PART_STORED_MAX);
        size_t size = room ? ZSTD_compress(room, PART_STORED_MAX, buffer_data(plain), plain->size,
                                           COMPRESSION_LEVEL)
                           : 0;
        if (!room || ZSTD_isError(size))
                return -ENOMEM;

        out->size = size;
        return apply_cipher(out, key, number);
}

int part_decode(Buffer *stored, const char *key, uint64_t number, Buffer *out) {
        buffer_consume(out, out->size);

        char *room = buffer_reserve(out, PART_SIZE);
        int r = room ? apply_cipher(stored, key, number) : -ENOMEM;
        if (r < 0)
                return r;

        size_t size = ZSTD_decompress(room, PART_SIZE, buffer_data(stored), stored->size);
        if (ZSTD_isError(size))
                return -EBADMSG;

        out->size = size;
        return 0;
}

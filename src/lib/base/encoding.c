/* encoding.c: strict base64, and SHA-256 in hex. */
#include "lib/base/encoding.h"

#include <limits.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "lib/base/text.h"

int base64_encode(const void *data, size_t size, Buffer *out) {
        if (size > INT_MAX / 2)
                return -E2BIG;

        char *room = buffer_reserve(out, (size + 2) / 3 * 4 + 1);
        if (!room)
                return -ENOMEM;

        out->size += (size_t) EVP_EncodeBlock((unsigned char *) room, data, (int) size);
        return 0;
}

int base64_decode(const char *text, size_t length, Buffer *out) {
        if (length % 4 != 0 || length > INT_MAX)
                return -EINVAL;

        /* The text is checked here, because OpenSSL would skip white space and accept padding anywhere. */
        size_t padding = 0;
        while (padding < 2 && padding < length && text[length - 1 - padding] == '=')
                padding++;
        for (size_t i = 0; i < length - padding; i++)
                if (text[i] == '\0' || !strchr(LETTERS DIGITS "+/", text[i]))
                        return -EINVAL;

        char *room = buffer_reserve(out, length / 4 * 3 + 1);
        if (!room)
                return -ENOMEM;

        int size = EVP_DecodeBlock((unsigned char *) room, (const unsigned char *) text, (int) length);
        if (size < (int) padding)
                return -EINVAL;

        out->size += (size_t) size - padding;
        return 0;
}

Digest sha256_hex(const void *data, size_t size) {
        unsigned char bytes[SHA256_DIGEST_LENGTH];
        Digest digest;

        /* It fails only when OpenSSL cannot start. Going on would make every key hash alike. */
        if (!SHA256(data, size, bytes))
                abort();
        hex_encode(bytes, sizeof(bytes), digest.text);
        return digest;
}

int sha256_of_json(const json_t *value, Digest *ret) {
        auto_free char *text = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS);
        if (!text)
                return -ENOMEM;

        *ret = sha256_hex(text, strlen(text));
        return 0;
}

void hasher_done(Hasher *hasher) {
        EVP_MD_CTX_free(TAKE_PTR(hasher->context));
}

static bool hasher_begin(Hasher *hasher) {
        if (hasher->context)
                return true;

        hasher->context = EVP_MD_CTX_new();
        if (hasher->context && !EVP_DigestInit(hasher->context, EVP_sha256()))
                hasher_done(hasher);
        return hasher->context;
}

int hasher_add(Hasher *hasher, const void *data, size_t size) {
        return hasher_begin(hasher) && EVP_DigestUpdate(hasher->context, data, size) ? 0 : -ENOMEM;
}

int hasher_finish(Hasher *hasher, Digest *ret) {
        unsigned char bytes[SHA256_DIGEST_LENGTH];

        if (!hasher_begin(hasher) || !EVP_DigestFinal(hasher->context, bytes, NULL))
                return -EIO;

        hex_encode(bytes, sizeof(bytes), ret->text);
        return 0;
}

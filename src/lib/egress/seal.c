/* seal.c: seals and opens secrets with OpenSSL's HPKE. The owner is HPKE's info, so a sealed value that is
 * copied to another row does not open there. */
#include "lib/egress/seal.h"

#include <openssl/hpke.h>
#include <openssl/kdf.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/pki/pair.h"

#define KEY_SIZE 32
#define TAG_SIZE 16

DEFINE_CLEANUP(OSSL_HPKE_CTX *, OSSL_HPKE_CTX_free)
DEFINE_CLEANUP(EVP_PKEY_CTX *, EVP_PKEY_CTX_free)
#define auto_hpke auto_cleanup(OSSL_HPKE_CTX_freep)

static OSSL_HPKE_CTX *context_new(int role) {
        static const OSSL_HPKE_SUITE suite = { OSSL_HPKE_KEM_ID_X25519, OSSL_HPKE_KDF_ID_HKDF_SHA256,
                                               OSSL_HPKE_AEAD_ID_AES_GCM_256 };

        return OSSL_HPKE_CTX_new(OSSL_HPKE_MODE_BASE, suite, role, NULL, NULL);
}

static int encode(const void *data, size_t size, Buffer *out) {
        int r = base64_encode(data, size, out);
        return r < 0 ? r : buffer_printf(out, "%s", "");
}

int sealing_key_export(const EVP_PKEY *key, Buffer *out) {
        uint8_t bytes[KEY_SIZE];
        size_t size = sizeof(bytes);

        return EVP_PKEY_get_raw_public_key(key, bytes, &size) ? encode(bytes, size, out) : -EINVAL;
}

int sealing_key_derive(const EVP_PKEY *key, const char *label, uint8_t ret[DERIVED_KEY_SIZE]) {
        auto_cleanup(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *hkdf = EVP_PKEY_CTX_new_from_name(NULL, "HKDF", NULL);
        uint8_t bytes[KEY_SIZE];
        size_t size = sizeof(bytes), derived_size = DERIVED_KEY_SIZE;

        bool derived = hkdf && EVP_PKEY_get_raw_private_key(key, bytes, &size) > 0 &&
                       EVP_PKEY_derive_init(hkdf) > 0 && EVP_PKEY_CTX_set_hkdf_md(hkdf, EVP_sha256()) > 0 &&
                       EVP_PKEY_CTX_set1_hkdf_key(hkdf, bytes, (int) size) > 0 &&
                       EVP_PKEY_CTX_add1_hkdf_info(hkdf, (const uint8_t *) label, (int) strlen(label)) > 0 &&
                       EVP_PKEY_derive(hkdf, ret, &derived_size) > 0;
        explicit_bzero(bytes, sizeof(bytes));
        return derived ? 0 : -EINVAL;
}

int secret_seal(const char *public_key, const char *organization, const char *credential, const char *secret,
                Buffer *out) {
        const char *owner = FORMAT("%s %s", organization, credential);
        size_t length = strlen(secret), key_size = KEY_SIZE, size = length + TAG_SIZE;
        auto_hpke OSSL_HPKE_CTX *context = context_new(OSSL_HPKE_ROLE_SENDER);
        auto_free uint8_t *sealed = malloc(KEY_SIZE + size);
        auto_buffer Buffer key = {};

        if (!context || !sealed || !public_key || base64_decode(public_key, strlen(public_key), &key) < 0 ||
            !OSSL_HPKE_encap(context, sealed, &key_size, (const uint8_t *) buffer_data(&key), key.size,
                             (const uint8_t *) owner, strlen(owner)) ||
            !OSSL_HPKE_seal(context, sealed + KEY_SIZE, &size, NULL, 0, (const uint8_t *) secret, length))
                return -EINVAL;
        return encode(sealed, KEY_SIZE + size, out);
}

int secret_open(EVP_PKEY *key, const char *organization, const char *credential, const char *sealed,
                Buffer *out) {
        const char *owner = FORMAT("%s %s", organization, credential);
        auto_hpke OSSL_HPKE_CTX *context = context_new(OSSL_HPKE_ROLE_RECEIVER);
        auto_buffer Buffer bytes = {};

        if (!sealed || base64_decode(sealed, strlen(sealed), &bytes) < 0 || bytes.size <= KEY_SIZE + TAG_SIZE)
                return -EBADMSG;

        const uint8_t *data = (const uint8_t *) buffer_data(&bytes);
        size_t size = bytes.size;
        char *room = buffer_reserve(out, size);
        if (!context || !room)
                return -ENOMEM;
        if (!OSSL_HPKE_decap(context, data, KEY_SIZE, key, (const uint8_t *) owner, strlen(owner)) ||
            !OSSL_HPKE_open(context, (uint8_t *) room, &size, NULL, 0, data + KEY_SIZE,
                            bytes.size - KEY_SIZE))
                return -EBADMSG;

        room[size] = '\0';
        out->size += size;
        return 0;
}

/* An ARN may be longer than an owner can be, so its hash stands for it. */
int fetched_secret_seal(const char *public_key, const char *organization, const char *arn, const char *secret,
                        Buffer *out) {
        Digest owner = sha256_hex(arn, strlen(arn));

        return secret_seal(public_key, organization, owner.text, secret, out);
}

int fetched_secret_open(EVP_PKEY *key, const char *organization, const char *arn, const char *sealed,
                        Buffer *out) {
        Digest owner = sha256_hex(arn, strlen(arn));

        return secret_open(key, organization, owner.text, sealed, out);
}

const char *secret_kind_name(SecretKind kind) {
        static const char *const names[] = {
                [SECRET_SHOWN] = "Shown",           [SECRET_WEBHOOK] = "Webhook",
                [SECRET_PROXY] = "Proxy",           [SECRET_LOGIN] = "Login",
                [SECRET_STORE] = "Store",           [SECRET_LITERALS] = "Literals",
                [SECRET_PASSPHRASE] = "Passphrase",
        };

        return names[kind];
}

int field_restore(json_t *object, const char *name, const char *text) {
        if (json_object_set_new(object, name, json_loads(text, JSON_DECODE_ANY, NULL)) < 0)
                return -EBADMSG;

        json_object_del(object, FORMAT("sealed_%s", name));
        return 0;
}

int field_open_with(EVP_PKEY *key, SecretKind kind, const char *owner, json_t *object, const char *name) {
        const char *sealed = field_text(object, FORMAT("sealed_%s", name));
        auto_buffer Buffer text = {};

        if (!sealed)
                return 0;

        int r = secret_open(key, secret_kind_name(kind), owner, sealed, &text);
        return r < 0 ? r : field_restore(object, name, buffer_data(&text));
}

int field_open_as_root(SecretKind kind, const char *owner, json_t *object, const char *name) {
        auto_buffer Buffer pem = {};
        auto_pair Pair pair = {};

        if (!field(object, FORMAT("sealed_%s", name)))
                return 0;

        int r = file_load(SEALING_KEY_FILE, MIB, &pem);
        if (r < 0)
                return r;

        /* The file has no certificate, so only the key tells whether it was parsed. */
        (void) pair_parse(buffer_data(&pem), buffer_data(&pem), &pair);
        return pair.key ? field_open_with(pair.key, kind, owner, object, name) : -EBADMSG;
}

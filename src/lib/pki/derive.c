/* derive.c: stretches a secret into keys with scrypt, and signs certificates with no randomness. */
#include "lib/pki/derive.h"

#include <openssl/core_names.h>

#include "lib/base/text.h"

DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)

#define SCRYPT_COST 16384
#define SCRYPT_BLOCK_SIZE 8
#define NONCE_OF_RFC_6979 1

typedef struct Material {
        uint8_t key[32], mark[6];
} Material;

static bool stretch(const char *secret, const char *name, Material *ret) {
        return EVP_PBE_scrypt(secret, strlen(secret), (const unsigned char *) name, strlen(name), SCRYPT_COST,
                              SCRYPT_BLOCK_SIZE, 1, 0, (unsigned char *) ret, sizeof(*ret));
}

/* OpenSSL works out the public half when it decodes a private key, so the scalar is wrapped as the
 * ECPrivateKey of RFC 5915. */
static EVP_PKEY *make_p256_key(const uint8_t scalar[32]) {
        static const uint8_t head[] = { 0x30, 0x31, 0x02, 0x01, 0x01, 0x04, 0x20 };
        static const uint8_t curve[] = { 0xa0, 0x0a, 0x06, 0x08, 0x2a, 0x86,
                                         0x48, 0xce, 0x3d, 0x03, 0x01, 0x07 };
        uint8_t der[sizeof(head) + 32 + sizeof(curve)];

        memcpy(mempcpy(mempcpy(der, head, sizeof(head)), scalar, 32), curve, sizeof(curve));
        return d2i_PrivateKey(EVP_PKEY_EC, NULL, &(const unsigned char *) { der }, sizeof(der));
}

static bool sign_repeatably(const Pair *pair) {
        auto_cleanup(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
        unsigned nonce = NONCE_OF_RFC_6979;
        const OSSL_PARAM parameters[] = { OSSL_PARAM_uint(OSSL_SIGNATURE_PARAM_NONCE_TYPE, &nonce),
                                          OSSL_PARAM_END };

        return context && EVP_DigestSignInit_ex(context, NULL, "SHA256", NULL, NULL, pair->key, parameters) &&
               X509_sign_ctx(pair->certificate, context) > 0;
}

bool pair_derive_ca(const char *secret, const char *name, int levels_below, Pair *ret) {
        Material material;
        char mark[2 * sizeof(material.mark) + 1];

        if (!stretch(secret, name, &material))
                return false;

        CertificateSpec spec = { FORMAT("%s %s", name,
                                        hex_encode(material.mark, sizeof(material.mark), mark)),
                                 .levels_below = levels_below };
        ret->key = make_p256_key(material.key);
        return ret->key && pair_issue(NULL, &spec, ret) &&
               ASN1_INTEGER_set(X509_get_serialNumber(ret->certificate), 1) &&
               ASN1_TIME_set_string_X509(X509_getm_notBefore(ret->certificate), "20200101000000Z") &&
               ASN1_TIME_set_string_X509(X509_getm_notAfter(ret->certificate), "21000101000000Z") &&
               sign_repeatably(ret);
}

bool pair_derive_exchange_key(const char *secret, const char *name, Pair *ret) {
        Material material;

        if (stretch(secret, name, &material))
                ret->key = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, material.key,
                                                        sizeof(material.key));
        return ret->key;
}

/* scram.c: reads the server's challenge, and computes both sides' proofs with OpenSSL. */
#include "link/scram.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "lib/base/encoding.h"
#include "lib/base/text.h"

/* The event loop waits for them. The verifiers that space-admin sets have 4,096 by default. */
#define ITERATIONS_MAX 100000

typedef struct Key {
        unsigned char bytes[SHA256_DIGEST_LENGTH];
} Key;

void scram_done(Scram *scram) {
        buffer_done(&scram->transcript);
        buffer_done(&scram->expected);
}

int scram_begin(Scram *scram, const char *user, Buffer *out) {
        int r = buffer_printf(&scram->transcript, "n=%s,r=%s", user, scram->nonce);

        return r < 0 ? r : buffer_printf(out, "n,,%s", buffer_data(&scram->transcript));
}

static bool sign(const Key *key, const char *text, Key *ret) {
        return HMAC(EVP_sha256(), key->bytes, sizeof(key->bytes), (const unsigned char *) text, strlen(text),
                    ret->bytes, NULL);
}

/* Takes the next attribute, which must have that name, and returns its value. */
static const char *take_attribute(char **rest, const char *name) {
        const char *attribute = strsep(rest, ",");

        return attribute ? startswith(attribute, name) : NULL;
}

static int prove(Scram *scram, const Buffer *salt, int iterations, Key *ret_proof) {
        const char *transcript = buffer_data(&scram->transcript);
        Key salted, client, stored, server, signature;

        if (!PKCS5_PBKDF2_HMAC(scram->password, -1, (const unsigned char *) buffer_data(salt),
                               (int) salt->size, iterations, EVP_sha256(), sizeof(salted.bytes),
                               salted.bytes) ||
            !sign(&salted, "Client Key", &client) ||
            !SHA256(client.bytes, sizeof(client.bytes), stored.bytes) ||
            !sign(&stored, transcript, ret_proof) || !sign(&salted, "Server Key", &server) ||
            !sign(&server, transcript, &signature))
                return -ENOMEM;

        for (size_t i = 0; i < sizeof(client.bytes); i++)
                ret_proof->bytes[i] ^= client.bytes[i];

        int r = buffer_append_text(&scram->expected, "v=");
        return r < 0 ? r : base64_encode(signature.bytes, sizeof(signature.bytes), &scram->expected);
}

int scram_answer(Scram *scram, const char *challenge, Buffer *out) {
        auto_free char *copy = strdup(challenge);
        auto_buffer Buffer salt = {};
        char *rest = copy;
        int64_t iterations;
        Key proof;

        const char *nonce = take_attribute(&rest, "r=");
        const char *encoded_salt = take_attribute(&rest, "s=");
        const char *count = take_attribute(&rest, "i=");
        if (!nonce || !encoded_salt || !count || !startswith(nonce, scram->nonce) ||
            base64_decode(encoded_salt, strlen(encoded_salt), &salt) < 0 ||
            parse_decimal(count, ITERATIONS_MAX, &iterations) < 0 || iterations == 0)
                return -EBADMSG;

        /* "biws" is the header "n,," in base64. */
        int r = buffer_printf(&scram->transcript, ",%s,c=biws,r=%s", challenge, nonce);
        if (r >= 0)
                r = prove(scram, &salt, (int) iterations, &proof);
        if (r >= 0)
                r = buffer_printf(out, "c=biws,r=%s,p=", nonce);
        return r < 0 ? r : base64_encode(proof.bytes, sizeof(proof.bytes), out);
}

bool scram_verify(const Scram *scram, const char *last_message) {
        return scram->expected.size > 0 && strlen(last_message) == scram->expected.size &&
               memcmp(last_message, buffer_data(&scram->expected), scram->expected.size) == 0;
}

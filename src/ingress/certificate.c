/* certificate.c: makes the TLS context from the node's certificate, and again whenever that file changes. */
#include <openssl/err.h>

#include "ingress/ingress.h"
#include "lib/base/cleanup.h"
#include "lib/base/encoding.h"
#include "lib/base/log.h"
#include "lib/base/paths.h"
#include "lib/net/relay.h"

#define TICKET_KEYS_SIZE 80

DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)

/* The client's order decides. Python's httpx, under older E2B SDKs, puts HTTP/1.1 first, and is better served
 * so: in HTTP/2 it abandons a response without resetting the stream, and a cell that timed out would run on.
 */
static int choose_protocol(SSL *, const uint8_t **out, uint8_t *out_size, const uint8_t *offered,
                           unsigned size, void *) {
        static const uint8_t ours[] = "\x02h2\x08http/1.1";

        return SSL_select_next_proto((uint8_t **) out, out_size, offered, size, ours, sizeof(ours) - 1) ==
                               OPENSSL_NPN_NEGOTIATED
                       ? SSL_TLSEXT_ERR_OK
                       : SSL_TLSEXT_ERR_NOACK;
}

/* Every process derives the same keys, so a client can resume its session with any of them. A new certificate
 * ends the sessions of the old one. */
static bool set_ticket_keys(const Ingress *ingress, SSL_CTX *tls) {
        const char *seed =
                FORMAT("%s %ju %jd.%ld", ingress->ticket_secret.text, (uintmax_t) ingress->loaded.st_ino,
                       (intmax_t) ingress->loaded.st_mtim.tv_sec, ingress->loaded.st_mtim.tv_nsec);
        EVP_MD_CTX *hash = EVP_MD_CTX_new();
        uint8_t keys[TICKET_KEYS_SIZE];

        bool is_set = hash && EVP_DigestInit(hash, EVP_shake256()) &&
                      EVP_DigestUpdate(hash, seed, strlen(seed)) &&
                      EVP_DigestFinalXOF(hash, keys, sizeof(keys)) &&
                      SSL_CTX_set_tlsext_ticket_keys(tls, keys, sizeof(keys));
        EVP_MD_CTX_free(hash);
        return is_set;
}

/* A file that cannot be used leaves the last certificate in service. */
void certificate_reload(Ingress *ingress) {
        struct stat status;

        if (stat(SERVED_CERTIFICATE, &status) < 0 ||
            (status.st_ino == ingress->loaded.st_ino &&
             memcmp(&status.st_mtim, &ingress->loaded.st_mtim, sizeof(status.st_mtim)) == 0))
                return;
        ingress->loaded = status;

        auto_cleanup(SSL_CTX_freep) SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
        if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION) ||
            !SSL_CTX_set_cipher_list(tls, "ECDHE+AESGCM:ECDHE+CHACHA20") || !set_ticket_keys(ingress, tls) ||
            !SSL_CTX_use_certificate_chain_file(tls, SERVED_CERTIFICATE) ||
            !SSL_CTX_use_PrivateKey_file(tls, SERVED_CERTIFICATE, SSL_FILETYPE_PEM)) {
                log_warning("Cannot use " SERVED_CERTIFICATE ": %s",
                            ERR_reason_error_string(ERR_peek_error()));
                ERR_clear_error();
                return;
        }

        relay_configure(tls);
        SSL_CTX_set_alpn_select_cb(tls, choose_protocol, NULL);
        SSL_CTX_free(ingress->tls);
        ingress->tls = TAKE_PTR(tls);
}

/* pair.h: a key with its certificate, and issuing them. */
#pragma once

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "lib/base/buffer.h"

DEFINE_CLEANUP(BIO *, BIO_free)
DEFINE_CLEANUP(X509 *, X509_free)
#define auto_bio auto_cleanup(BIO_freep)
#define auto_x509 auto_cleanup(X509_freep)

typedef struct Pair {
        EVP_PKEY *key;
        X509 *certificate;
} Pair;

void pair_done(Pair *pair);
#define auto_pair auto_cleanup(pair_done)

/* From PEM: the first key of one text, and the first certificate of the other. */
bool pair_parse(const char *key, const char *chain, Pair *ret);

/* Appends PEM of what is not NULL: the key, the certificate and the issuer. Leaves a NUL after it. */
int pair_format(const Pair *pair, X509 *issuer, Buffer *out);

#define CA_DAYS (30 * 365)
#define CA_DAYS_BACK (5 * 365) /* A new server's clock may be far off. */

typedef struct CertificateSpec {
        const char *common_name;
        const char *alternative_names; /* A server's, such as "DNS:a.example,IP:192.0.2.1". NULL for a CA. */
        int levels_below;              /* How many CAs may stand between a CA and a server. */
        int days_back, days;
        bool is_client_too;
} CertificateSpec;

/* With no issuer it signs itself. It makes a P-256 key, unless the pair has one. */
bool pair_issue(const Pair *issuer, const CertificateSpec *spec, Pair *pair);

/* Adds each certificate of a PEM text to the store, which may be NULL. Returns their number, or -EBADMSG. */
int certificates_parse(const char *text, X509_STORE *store);

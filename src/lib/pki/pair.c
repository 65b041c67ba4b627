/* pair.c: parses, formats and issues X.509 certificates with OpenSSL. */
#include "lib/pki/pair.h"

#include <openssl/err.h>

#include "lib/base/text.h"

DEFINE_CLEANUP(BIGNUM *, BN_free)
DEFINE_CLEANUP(X509_EXTENSION *, X509_EXTENSION_free)

void pair_done(Pair *pair) {
        EVP_PKEY_free(pair->key);
        X509_free(pair->certificate);
        *pair = (Pair) {};
}

bool pair_parse(const char *key, const char *chain, Pair *ret) {
        auto_bio BIO *key_text = BIO_new_mem_buf(key, -1), *chain_text = BIO_new_mem_buf(chain, -1);

        ret->key = PEM_read_bio_PrivateKey(key_text, NULL, NULL, "");
        ret->certificate = PEM_read_bio_X509(chain_text, NULL, NULL, NULL);
        return ret->key && ret->certificate;
}

int pair_format(const Pair *pair, X509 *issuer, Buffer *out) {
        auto_bio BIO *text = BIO_new(BIO_s_mem());
        char *data = NULL;

        if (!text || (pair->key && !PEM_write_bio_PrivateKey(text, pair->key, NULL, NULL, 0, NULL, NULL)) ||
            (pair->certificate && !PEM_write_bio_X509(text, pair->certificate)) ||
            (issuer && !PEM_write_bio_X509(text, issuer)))
                return -ENOMEM;

        int size = (int) BIO_get_mem_data(text, &data);
        return buffer_printf(out, "%.*s", size, data);
}

static bool extend(X509 *certificate, X509 *issuer, int nid, const char *value) {
        X509V3_CTX context = {};

        X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
        auto_cleanup(X509_EXTENSION_freep) X509_EXTENSION *extension =
                X509V3_EXT_conf_nid(NULL, &context, nid, value);
        return extension && X509_add_ext(certificate, extension, -1);
}

static bool add_purpose(X509 *x, X509 *issuer, const CertificateSpec *spec) {
        if (!spec->alternative_names)
                return extend(x, issuer, NID_basic_constraints,
                              FORMAT("critical,CA:TRUE,pathlen:%d", spec->levels_below)) &&
                       extend(x, issuer, NID_key_usage, "critical,keyCertSign,cRLSign");

        return extend(x, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
               extend(x, issuer, NID_key_usage, "critical,digitalSignature") &&
               extend(x, issuer, NID_ext_key_usage,
                      spec->is_client_too ? "serverAuth,clientAuth" : "serverAuth") &&
               extend(x, issuer, NID_subject_alt_name, spec->alternative_names);
}

bool pair_issue(const Pair *issuer, const CertificateSpec *spec, Pair *pair) {
        auto_cleanup(BN_freep) BIGNUM *serial = BN_new();
        X509 *x = pair->certificate = X509_new(), *signer = issuer ? issuer->certificate : x;

        if (!pair->key)
                pair->key = EVP_EC_gen("P-256");
        return x && pair->key && serial && X509_set_version(x, X509_VERSION_3) &&
               BN_rand(serial, 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
               BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(x)) &&
               X509_time_adj_ex(X509_getm_notBefore(x), -spec->days_back, 0, NULL) &&
               X509_time_adj_ex(X509_getm_notAfter(x), spec->days, 0, NULL) &&
               X509_NAME_add_entry_by_txt(X509_get_subject_name(x), "CN", MBSTRING_UTF8,
                                          (const unsigned char *) FORMAT("%.64s", spec->common_name), -1, -1,
                                          0) &&
               X509_set_issuer_name(x, X509_get_subject_name(signer)) && X509_set_pubkey(x, pair->key) &&
               add_purpose(x, signer, spec) && extend(x, signer, NID_subject_key_identifier, "hash") &&
               (!issuer || extend(x, signer, NID_authority_key_identifier, "keyid")) &&
               X509_sign(x, issuer ? issuer->key : pair->key, EVP_sha256()) > 0;
}

int certificates_parse(const char *text, X509_STORE *store) {
        auto_bio BIO *in = BIO_new_mem_buf(text, -1);

        for (int count = 0;; count++) {
                auto_x509 X509 *certificate = PEM_read_bio_X509(in, NULL, NULL, NULL);
                if (certificate && (!store || X509_STORE_add_cert(store, certificate)))
                        continue;

                bool is_at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
                ERR_clear_error();
                return is_at_end ? count : -EBADMSG;
        }
}

/* certificate.c: keeps the node's CA, issues its server certificate, and checks an uploaded one. */
#include "lib/node/certificate.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/file.h>

#include "lib/base/clock.h"
#include "lib/base/setting.h"
#include "lib/node/network.h"
#include "lib/pki/pair.h"
#include "lib/settings/values.h"

/* Each file holds a key and then its chain, so that the two are replaced together. */
#define CA_FILE IDENTITY "/ca.pem"
#define ISSUED_FILE IDENTITY "/server.pem"
#define UPLOADED_FILE IDENTITY "/uploaded.pem"

#define PEM_MAX (256 * KIB)
#define SERVER_DAYS 365
#define RENEWAL_DAYS 60

DEFINE_CLEANUP(GENERAL_NAMES *, GENERAL_NAMES_free)
DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)

static X509 *load_certificate(const char *path) {
        auto_bio BIO *file = BIO_new_file(path, "re");
        return file ? PEM_read_bio_X509(file, NULL, NULL, NULL) : NULL;
}

static int write_pem(BIO *text, const char *path, mode_t mode) {
        char *data;
        return BIO_write(text, "", 1) == 1 && BIO_get_mem_data(text, &data) > 0
                       ? file_replace(path, data, mode, 0)
                       : -ENOMEM;
}

static int write_pair(const Pair *pair, X509 *issuer, const char *path) {
        auto_buffer Buffer text = {};

        int r = pair_format(pair, issuer, &text);
        return r < 0 ? r : file_replace(path, buffer_data(&text), 0600, 0);
}

/* With no CA, it issues a self-signed CA. */
static bool issue(const Pair *ca, const char *common_name, const char *alternative_names, Pair *ret) {
        return pair_issue(ca,
                          &(CertificateSpec) { common_name, alternative_names,
                                               .days_back = ca ? 2 : CA_DAYS_BACK,
                                               .days = ca ? SERVER_DAYS : CA_DAYS },
                          ret);
}

static int load_ca(Pair *ca) {
        auto_buffer Buffer text = {};
        Name id = node_machine_id();

        int r = file_load(CA_FILE, PEM_MAX, &text);
        if (r != -ENOENT)
                return r < 0 ? r : pair_parse(buffer_data(&text), buffer_data(&text), ca) ? 0 : -EBADMSG;
        return issue(NULL, FORMAT("SPACE node CA %.12s", id.text), NULL, ca) ? write_pair(ca, NULL, CA_FILE)
                                                                             : -ENOMEM;
}

static json_t *names_in(X509 *certificate) {
        auto_cleanup(GENERAL_NAMES_freep) GENERAL_NAMES *all =
                X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
        json_t *names = json_array();

        for (int i = 0; i < sk_GENERAL_NAME_num(all); i++) {
                char address[INET6_ADDRSTRLEN];
                int type;
                const ASN1_STRING *value = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(all, i), &type);

                if (type == GEN_DNS)
                        json_array_append_new(
                                names, json_stringn((const char *) value->data, (size_t) value->length));
                else if (type == GEN_IPADD && (value->length == 4 || value->length == 16))
                        json_array_append_new(names,
                                              json_string(inet_ntop(value->length == 4 ? AF_INET : AF_INET6,
                                                                    value->data, address, sizeof(address))));
        }
        return names;
}

static json_t *wanted_names(const json_t *settings) {
        Name hostname = node_hostname(settings);
        auto_json json_t *given = json_pack("[sssss]", hostname.text, "localhost", "*." LOCAL_SANDBOX_DOMAIN,
                                            "127.0.0.1", "::1"),
                         *present = network_addresses();
        json_t *names = json_array();
        Address address;

        json_array_extend(given, field(settings, "tls_names"));
        if (field(settings, "sandbox_domain"))
                json_array_append_new(given, json_sprintf("*.%s", field_text(settings, "sandbox_domain")));
        json_array_extend(given, field(settings, "address"));
        json_array_append(given, field(settings, "management_address"));
        json_array_extend(given, present);
        for_each_text(text, given) {
                const char *name = address_parse(text, &address) ? address.text : text;
                if (!streq(name, "dhcp") && !array_has_text(names, name))
                        json_array_append_new(names, json_string(name));
        }
        return names;
}

static bool is_current(X509 *certificate, int days_left) {
        time_t soon = time(NULL) + days_left * (DAY / SEC);
        return X509_cmp_current_time(X509_get0_notBefore(certificate)) < 0 &&
               X509_cmp_time(X509_get0_notAfter(certificate), &soon) > 0;
}

static bool is_still_suitable(X509 *certificate, const json_t *wanted) {
        auto_json json_t *names = names_in(certificate);
        Address address;

        for_each_text(name, wanted)
                if (!array_has_text(names, name))
                        return false;

        /* A name that is no longer wanted calls for a new certificate. An address does not, since DHCP may be
         * about to give it back. */
        for_each_text(name, names)
                if (!array_has_text(wanted, name) && !address_parse(name, &address))
                        return false;
        return is_current(certificate, RENEWAL_DAYS);
}

static int provide_issued(const json_t *settings) {
        auto_json json_t *names = wanted_names(settings);
        auto_x509 X509 *last = load_certificate(ISSUED_FILE);
        auto_pair Pair ca = {}, server = {};
        auto_buffer Buffer list = {};
        Address address;

        if (last && is_still_suitable(last, names))
                return 0;

        int r = load_ca(&ca);
        for_each_text(name, names)
                if (r >= 0)
                        r = buffer_printf(&list, "%s%s:%s", list.size ? "," : "",
                                          address_parse(name, &address) ? "IP" : "DNS", name);
        if (r >= 0 && !issue(&ca, json_string_value(json_array_get(names, 0)), buffer_data(&list), &server))
                r = -EINVAL;
        return r < 0 ? r : write_pair(&server, ca.certificate, ISSUED_FILE);
}

static int publish(void) {
        auto_buffer Buffer chosen = {}, served = {}, ca = {};

        int r = file_load(file_exists(UPLOADED_FILE) ? UPLOADED_FILE : ISSUED_FILE, PEM_MAX, &chosen);
        if (r >= 0)
                r = file_load(CA_FILE, PEM_MAX, &ca);
        if (r < 0)
                return r;

        const char *public_part = strstr(buffer_data(&ca), "-----BEGIN CERTIFICATE");
        r = public_part ? file_replace(CA_CERTIFICATE, public_part, 0644, 0) : -EBADMSG;
        if (r < 0 || (file_load(SERVED_CERTIFICATE, PEM_MAX, &served) >= 0 &&
                      streq(buffer_data(&served), buffer_data(&chosen))))
                return r;
        return file_replace(SERVED_CERTIFICATE, buffer_data(&chosen), 0640, INGRESS_ID);
}

int certificate_refresh(const json_t *settings, Fault *fault) {
        auto_fd int node = directory_ensure(AT_FDCWD, NODE, 0700),
                    lock = directory_ensure(AT_FDCWD, IDENTITY, 0700);

        int r = node < 0 || lock < 0 ? MIN(node, lock) : checked(flock(lock, LOCK_EX));
        if (r >= 0)
                r = provide_issued(settings);
        /* If issuing failed, the last certificate is still better than none. */
        int published = publish();
        return fault_explain(fault, r < 0 ? r : published, "provide the node's certificate");
}

int certificate_upload(const char *chain, const char *key, Fault *fault) {
        auto_cleanup(SSL_CTX_freep) SSL_CTX *trial = SSL_CTX_new(TLS_server_method());
        auto_bio BIO *in = BIO_new_mem_buf(chain, -1), *out = BIO_new(BIO_s_mem());
        auto_pair Pair pair = {};

        if (!pair_parse(key, chain, &pair))
                return pair.certificate ? fail_field(fault, FAULT_INVALID, "key",
                                                     "key is not a private key in PEM without a passphrase")
                                        : fail_field(fault, FAULT_INVALID, "certificate",
                                                     "certificate is not a certificate in PEM");
        if (!X509_check_private_key(pair.certificate, pair.key))
                return fail_field(
                        fault, FAULT_INVALID, "key",
                        "the key does not belong to the first certificate, which must be the server's");
        if (!is_current(pair.certificate, 0))
                return fail_field(fault, FAULT_INVALID, "certificate",
                                  "the certificate has expired, or is not valid yet");
        if (!trial || !in || !out || !PEM_write_bio_PrivateKey(out, pair.key, NULL, NULL, 0, NULL, NULL))
                return -ENOMEM;

        /* The chain is tried out here, because with one that space-ingress refuses, no request could come in
         * to replace it. */
        ERR_clear_error();
        for (bool is_first = true;; is_first = false) {
                auto_x509 X509 *next = PEM_read_bio_X509(in, NULL, NULL, NULL);
                if (!next && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE)
                        break;
                if (!next ||
                    !(is_first ? SSL_CTX_use_certificate(trial, next)
                               : SSL_CTX_add1_chain_cert(trial, next)) ||
                    !PEM_write_bio_X509(out, next))
                        return fail_field(fault, FAULT_INVALID, "certificate",
                                          "the chain cannot be served: %s",
                                          ERR_reason_error_string(ERR_peek_last_error()));
        }

        int r = write_pem(out, UPLOADED_FILE, 0600);
        return fault_explain(fault, r < 0 ? r : publish(), "store the certificate");
}

int certificate_drop_uploaded(Fault *fault) {
        int r = file_remove(UPLOADED_FILE);
        return fault_explain(fault, r < 0 ? r : publish(), "remove the certificate");
}

json_t *certificate_describe(void) {
        bool is_uploaded = file_exists(UPLOADED_FILE);
        auto_x509 X509 *served = load_certificate(SERVED_CERTIFICATE), *ca = load_certificate(CA_CERTIFICATE);
        uint8_t digest[32];
        char hex[2 * sizeof(digest) + 1];
        struct tm end;

        if (!served || !ca || !X509_digest(is_uploaded ? served : ca, EVP_sha256(), digest, NULL) ||
            !ASN1_TIME_to_tm(X509_get0_notAfter(served), &end))
                return NULL;

        Timestamp expiry = timestamp_format(timegm(&end) * SEC);
        return json_pack("{sb so ss ss}", "uploaded", is_uploaded, "names", names_in(served), "expires_at",
                         expiry.text, "fingerprint", hex_encode(digest, sizeof(digest), hex));
}

int certificate_pin(const char *text, Digest *ret) {
        auto_bio BIO *in = BIO_new_mem_buf(text, -1);
        auto_x509 X509 *certificate = PEM_read_bio_X509(in, NULL, NULL, NULL);
        uint8_t *key = NULL;

        int size = certificate ? i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &key) : 0;
        if (size <= 0)
                return -EBADMSG;

        *ret = sha256_hex(key, (size_t) size);
        OPENSSL_free(key);
        return 0;
}

int certificate_pin_served(Digest *ret) {
        auto_buffer Buffer text = {};

        int r = file_load(SERVED_CERTIFICATE, PEM_MAX, &text);
        return r < 0 ? r : certificate_pin(buffer_data(&text), ret);
}

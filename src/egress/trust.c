/* trust.c: writes the interception CA in the forms that OpenSSL, Java and NSS read. */
#include "egress/trust.h"

#include <openssl/pkcs12.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/program.h"
#include "lib/base/text.h"
#include "lib/egress/gateway.h"
#include "lib/egress/trust.h"

#define FILE_MAX MIB

static void free_certificates(STACK_OF(X509) * certificates) {
        sk_X509_pop_free(certificates, X509_free);
}

DEFINE_CLEANUP(STACK_OF(X509) *, free_certificates)
DEFINE_CLEANUP(PKCS12 *, PKCS12_free)

static json_t *text_file(const char *path, const char *action, const Buffer *text) {
        return json_pack("{ss ss ss}", "path", path, "action", action, "text", buffer_data(text));
}

static json_t *binary_file(const char *path, const char *action, const void *data, size_t size) {
        auto_free char *hex = malloc(2 * size + 1);
        return hex ? json_pack("{ss ss ss}", "path", path, "action", action, "hex",
                               hex_encode(data, size, hex))
                   : NULL;
}

/* Java ignores a certificate that lacks this mark. */
static int mark_for_java(PKCS12_SAFEBAG *bag, void *) {
        STACK_OF(X509_ATTRIBUTE) *attributes = NULL;

        if (!X509at_add1_attr_by_NID(&attributes, NID_oracle_jdk_trustedkeyusage, V_ASN1_OBJECT,
                                     (const unsigned char *) OBJ_nid2obj(NID_anyExtendedKeyUsage), -1))
                return -1;
        PKCS12_SAFEBAG_set0_attrs(bag, attributes);
        return 1;
}

/* The store has no encryption and no MAC, so that it needs no password. */
static json_t *java_store(const Buffer *bundle) {
        auto_cleanup(free_certificatesp) STACK_OF(X509) *certificates = sk_X509_new_null();
        auto_bio BIO *in = BIO_new_mem_buf(buffer_data(bundle), -1), *out = BIO_new(BIO_s_mem());
        char *data = NULL;

        for (X509 *next; (next = PEM_read_bio_X509(in, NULL, NULL, NULL));)
                sk_X509_push(certificates, next);

        auto_cleanup(PKCS12_freep) PKCS12 *store = PKCS12_create_ex2(
                NULL, NULL, NULL, NULL, certificates, -1, -1, 0, -1, 0, NULL, NULL, mark_for_java, NULL);
        if (!store || !out || !i2d_PKCS12_bio(out, store))
                return NULL;

        size_t size = (size_t) BIO_get_mem_data(out, &data);
        return binary_file(GUEST_JAVA_STORE, "replace", data, size);
}

static int add_nss_database(json_t *files, const Buffer *ca, Fault *fault) {
        static const char *const names[] = { "cert9.db", "key4.db" };
        char directory[] = "/tmp/nss-XXXXXX";

        if (!mkdtemp(directory))
                return negative_errno();

        const char *database = FORMAT("sql:%s", directory);
        int r = RUN(fault, "certutil", "-N", "-d", database, "--empty-password");
        if (r >= 0)
                r = RUN_FED(fault, buffer_data(ca), "certutil", "-A", "-d", database, "-n",
                            "SPACE interception CA", "-t", "C,,", "-a");
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(names); i++) {
                auto_buffer Buffer bytes = {};

                r = file_load(FORMAT("%s/%s", directory, names[i]), FILE_MAX, &bytes);
                if (r >= 0 &&
                    json_array_append_new(files, binary_file(FORMAT("~/.pki/nssdb/%s", names[i]), "create",
                                                             buffer_data(&bytes), bytes.size)) < 0)
                        r = -ENOMEM;
        }
        return r;
}

int trust_prepare(const Egress *egress, Fault *fault) {
        auto_json json_t *last = json_load_file(TRUST_FILE, 0, NULL);
        auto_buffer Buffer ca = {}, bundle = {};

        int r = pair_format(&(Pair) { .certificate = egress->ca.certificate }, NULL, &ca);
        if (r >= 0)
                r = file_load(SYSTEM_CA_BUNDLE, FILE_MAX, &bundle);
        if (r >= 0)
                r = buffer_printf(&bundle, "%s", buffer_data(&ca));
        if (r < 0)
                return r;

        Digest id = sha256_hex(buffer_data(&bundle), bundle.size);
        if (field_is(last, "id", id.text))
                return 0;

        const char *hashed_name =
                FORMAT("/etc/ssl/certs/%08lx.0", X509_subject_name_hash(egress->ca.certificate));

        /* clang-format off */
        auto_json json_t *trust = json_pack("{ss ss s[oooooo]}", "id", id.text, "ca", buffer_data(&ca),
                "files",
                text_file(GUEST_CA, "replace", &ca),
                text_file(GUEST_BUNDLE, "create", &bundle),
                text_file(GUEST_BUNDLE, "append", &ca),
                text_file(hashed_name, "create", &ca),
                text_file("/etc/pki/tls/certs/ca-bundle.crt", "append", &ca),
                java_store(&bundle));
        /* clang-format on */

        r = trust ? add_nss_database(field(trust, "files"), &ca, fault) : -ENOMEM;
        return r < 0 ? r : file_replace_json(TRUST_FILE, trust);
}

/* tls.c: TLS interception.
 *
 * Towards the server the gateway is an ordinary client, which verifies the certificate against the system's
 * CAs and the operator's. Towards the guest it is the server, with a certificate that it issues on the spot.
 * It signs that with the sandbox's own intermediate CA, so the key of the node's interception CA never
 * reaches a gateway. */
#include "gateway/tcp/tls.h"

#include <openssl/err.h>

#include "gateway/tcp/greeting.h"
#include "lib/base/text.h"
#include "lib/egress/gateway.h"
#include "lib/pki/pair.h"

#define HANDSHAKE_TIMEOUT (60 * SEC)
#define READ_AHEAD (64 * KIB)
#define LEAVES_KEPT 8

#define ALPN_H2 "\x02h2"
#define ALPN_H1 "\x08http/1.1"

typedef struct Leaf {
        char name[HOST_NAME_SIZE + 4];
        X509 *certificate;
} Leaf;

struct Tls {
        SSL_CTX *as_server, *as_client;
        Pair intermediate;
        EVP_PKEY *leaf_key;
        Leaf leaves[LEAVES_KEPT];
        size_t next_leaf;
};

void tls_reset(Gateway *gateway) {
        auto_free Tls *tls = TAKE_PTR(gateway->tls);
        if (!tls)
                return;

        for (size_t i = 0; i < LEAVES_KEPT; i++)
                X509_free(tls->leaves[i].certificate);
        EVP_PKEY_free(tls->leaf_key);
        pair_done(&tls->intermediate);
        SSL_CTX_free(tls->as_server);
        SSL_CTX_free(tls->as_client);
}

void tls_unload(Gateway *gateway) {
        static OSSL_LIB_CTX *library;
        OSSL_LIB_CTX *fresh = OSSL_LIB_CTX_new();

        tls_reset(gateway);
        greeting_unload();
        if (fresh) {
                OSSL_LIB_CTX_set0_default(fresh);
                OSSL_LIB_CTX_free(library);
                library = fresh;
        }
}

static int on_alpn(SSL *connection, const unsigned char **ret, unsigned char *ret_size,
                   const unsigned char *offered, unsigned size, void *) {
        const char *chosen = SSL_get_app_data(connection);

        return SSL_select_next_proto((unsigned char **) ret, ret_size, (const unsigned char *) chosen,
                                     (unsigned) strlen(chosen), offered, size) == OPENSSL_NPN_NEGOTIATED
                       ? SSL_TLSEXT_ERR_OK
                       : SSL_TLSEXT_ERR_NOACK;
}

static SSL_CTX *context_new(const SSL_METHOD *method) {
        SSL_CTX *context = SSL_CTX_new(method);
        if (!context)
                return NULL;

        /* Sessions are never resumed, so every connection shows a certificate for the name that was
         * judged. */
        SSL_CTX_set_options(context,
                            SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_num_tickets(context, 0);
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
        SSL_CTX_set_read_ahead(context, true);
        SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD);
        SSL_CTX_set_ciphersuites(
                context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
        return context;
}

static Tls *load(Gateway *gateway) {
        const Config *config = gateway->config;

        if (gateway->tls)
                return gateway->tls;

        Tls *tls = gateway->tls = calloc(1, sizeof(Tls));
        if (!tls)
                return NULL;

        tls->as_server = context_new(TLS_server_method());
        tls->as_client = context_new(TLS_client_method());
        tls->leaf_key = EVP_EC_gen("P-256");

        /* The CAs come from the directory and not from the bundle, so that only the roots in use take
         * memory. */
        if (!tls->as_server || !tls->as_client || !tls->leaf_key ||
            !pair_parse(config->intermediate, config->intermediate, &tls->intermediate) ||
            !SSL_CTX_load_verify_dir(tls->as_client, SYSTEM_CA_DIRECTORY) ||
            certificates_parse(config->trusted_cas, SSL_CTX_get_cert_store(tls->as_client)) < 0) {
                tls_reset(gateway);
                ERR_clear_error();
                return NULL;
        }

        SSL_CTX_set_verify(tls->as_client, SSL_VERIFY_PEER, NULL);
        SSL_CTX_set_options(tls->as_server, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
        SSL_CTX_set_alpn_select_cb(tls->as_server, on_alpn, NULL);
        return tls;
}

static X509 *leaf_for(Tls *tls, const Target *target) {
        IpText address = ip_format(target->ip);
        const char *name = target->name[0] ? target->name : address.text;
        const char *alternative = FORMAT("%s:%s", target->name[0] ? "DNS" : "IP", name);

        for (size_t i = 0; i < LEAVES_KEPT; i++)
                if (streq(tls->leaves[i].name, alternative))
                        return tls->leaves[i].certificate;

        Pair pair = { .key = tls->leaf_key };
        if (!pair_issue(&tls->intermediate,
                        &(CertificateSpec) { name, alternative, .days_back = 1, .days = 7 }, &pair)) {
                X509_free(pair.certificate);
                return NULL;
        }

        Leaf *leaf = &tls->leaves[tls->next_leaf++ % LEAVES_KEPT];
        X509_free(leaf->certificate);
        text_set(leaf->name, "%s", alternative);
        return leaf->certificate = pair.certificate;
}

static int shake_hands(Stream *stream, char problem[TLS_PROBLEM_SIZE]) {
        usec_t deadline = after(HANDSHAKE_TIMEOUT);
        int r = 0;

        for (; r >= 0; r = flow_wait(stream->flow, deadline)) {
                ERR_clear_error();
                int result = SSL_do_handshake(stream->tls);
                if (result == 1)
                        return 0;
                if (SSL_get_error(stream->tls, result) == SSL_ERROR_WANT_READ)
                        continue;

                long verified = SSL_get_verify_result(stream->tls);
                const char *reason = ERR_reason_error_string(ERR_peek_last_error());
                text_format(problem, TLS_PROBLEM_SIZE, "%s: %s",
                            verified != X509_V_OK ? "its certificate is not trusted"
                                                  : "its TLS handshake failed",
                            verified != X509_V_OK ? X509_verify_cert_error_string(verified)
                            : reason              ? reason
                                                  : "it closed the connection");
                ERR_clear_error();
                stream_flush(stream);
                return -EPROTO;
        }
        text_format(problem, TLS_PROBLEM_SIZE, "its TLS handshake did not end in time");
        return r;
}

static int begin_as_client(Flow *flow, char problem[TLS_PROBLEM_SIZE]) {
        const Tls *tls = load(flow->gateway);

        text_format(problem, TLS_PROBLEM_SIZE, "the gateway cannot set up TLS");
        int r = stream_use_tls(&flow->server, tls ? SSL_new(tls->as_client) : NULL);
        if (r < 0)
                return r;

        SSL_set_connect_state(flow->server.tls);
        SSL_set_hostflags(flow->server.tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
        return 0;
}

int tls_connect(Flow *flow, bool offer_h2, bool offer_h1, char problem[TLS_PROBLEM_SIZE]) {
        const char *offer = !offer_h2 ? ALPN_H1 : offer_h1 ? ALPN_H2 ALPN_H1 : ALPN_H2;
        const unsigned char *chosen;
        unsigned size;

        int r = begin_as_client(flow, problem);
        if (r < 0)
                return r;

        SSL *connection = flow->server.tls;
        if (!flow->target.name[0] || !SSL_set_tlsext_host_name(connection, flow->target.name) ||
            !SSL_set1_host(connection, flow->target.name) ||
            SSL_set_alpn_protos(connection, (const unsigned char *) offer, (unsigned) strlen(offer)) != 0)
                return -EINVAL;

        r = shake_hands(&flow->server, problem);
        SSL_get0_alpn_selected(connection, &chosen, &size);
        return r < 0 ? r : size == 2 && memcmp(chosen, "h2", 2) == 0;
}

/* Trusts these certificates in place of the node's. Any of them may end a chain, whether or not it is a
 * root. */
static bool trust_only(SSL *connection, const char *certificates) {
        X509_STORE *store = X509_STORE_new();
        bool is_set = store && certificates_parse(certificates, store) > 0 &&
                      SSL_set1_verify_cert_store(connection, store) &&
                      X509_VERIFY_PARAM_set_flags(SSL_get0_param(connection), X509_V_FLAG_PARTIAL_CHAIN);

        X509_STORE_free(store);
        return is_set;
}

int tls_connect_to_proxy(Flow *flow, const Socks *proxy, char problem[TLS_PROBLEM_SIZE]) {
        Ip ip;

        int r = begin_as_client(flow, problem);
        if (r < 0)
                return r;

        SSL *connection = flow->server.tls;
        if (!SSL_set1_host(connection, proxy->server_name) ||
            (!ip_parse(proxy->server_name, &ip) &&
             !SSL_set_tlsext_host_name(connection, proxy->server_name)) ||
            (proxy->trusted_cas && !trust_only(connection, proxy->trusted_cas))) {
                ERR_clear_error();
                return -EINVAL;
        }

        r = shake_hands(&flow->server, problem);
        if (r >= 0)
                stream_make_proxy_tls(&flow->server);
        return r;
}

int tls_accept(Flow *flow, bool use_h2) {
        Tls *tls = load(flow->gateway);
        X509 *leaf = tls ? leaf_for(tls, &flow->target) : NULL;
        char problem[TLS_PROBLEM_SIZE];

        int r = stream_use_tls(&flow->guest, leaf ? SSL_new(tls->as_server) : NULL);
        if (r < 0)
                return r;

        SSL *connection = flow->guest.tls;
        SSL_set_accept_state(connection);
        if (!SSL_set_app_data(connection, use_h2 ? ALPN_H2 : ALPN_H1) ||
            !SSL_use_certificate(connection, leaf) || !SSL_use_PrivateKey(connection, tls->leaf_key) ||
            !SSL_add1_chain_cert(connection, tls->intermediate.certificate))
                return -EINVAL;
        return shake_hands(&flow->guest, problem);
}

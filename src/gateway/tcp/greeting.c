/* greeting.c: finds the server name in a TLS ClientHello, or the Host in an HTTP request. OpenSSL and llhttp
 * do the parsing, and each is stopped once it has seen enough. */
#include "gateway/tcp/greeting.h"

#include <llhttp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "gateway/http/head.h"
#include "gateway/http/request_line.h"

DEFINE_CLEANUP(SSL *, SSL_free)

static SSL_CTX *context;

void greeting_unload(void) {
        SSL_CTX_free(TAKE_PTR(context));
}

static size_t read_length(const unsigned char *data) {
        return (size_t) data[0] << 8 | data[1];
}

static int on_hello(SSL *connection, int *, void *) {
        Greeting *greeting = SSL_get_app_data(connection);
        const unsigned char *data;
        size_t size;

        /* The list must have exactly one name. With two, the server might read the one that was not
         * judged. */
        if (SSL_client_hello_get0_ext(connection, TLSEXT_TYPE_server_name, &data, &size) && size > 5 &&
            read_length(data) == size - 2 && data[2] == TLSEXT_NAMETYPE_host_name &&
            read_length(data + 3) == size - 5)
                (void) host_name_parse((const char *) data + 5, size - 5, greeting->name);

        if (SSL_client_hello_get0_ext(connection, TLSEXT_TYPE_application_layer_protocol_negotiation, &data,
                                      &size))
                for (size_t at = 2; at < size && at + data[at] < size; at += 1 + data[at]) {
                        greeting->offers_h2 |= data[at] == 2 && memcmp(data + at + 1, "h2", 2) == 0;
                        greeting->offers_h1 |= data[at] == 8 && memcmp(data + at + 1, "http/1.1", 8) == 0;
                }

        greeting->is_whole = true;
        return SSL_CLIENT_HELLO_RETRY;
}

static Greeting parse_tls(const char *data, size_t size) {
        Greeting greeting = { .kind = GREETING_TLS };

        if (!context)
                context = SSL_CTX_new(TLS_server_method());
        if (context)
                SSL_CTX_set_client_hello_cb(context, on_hello, NULL);

        auto_cleanup(SSL_freep) SSL *connection = context ? SSL_new(context) : NULL;
        if (!connection)
                return (Greeting) { GREETING_OTHER, .is_whole = true };

        BIO *in = BIO_new_mem_buf(data, (int) size);
        BIO_set_mem_eof_return(in, -1);
        SSL_set_bio(connection, in, BIO_new(BIO_s_null()));
        SSL_set_app_data(connection, &greeting);

        ERR_clear_error();
        int error = SSL_get_error(connection, SSL_accept(connection));
        ERR_clear_error();
        return greeting.is_whole || error == SSL_ERROR_WANT_READ
                       ? greeting
                       : (Greeting) { GREETING_OTHER, .is_whole = true };
}

static int on_part(llhttp_t *parser, const char *data, size_t size) {
        return head_add_part(parser->data, data, size) < 0 ? -1 : 0;
}

static int on_part_end(llhttp_t *parser) {
        return head_end_part(parser->data) < 0 ? -1 : 0;
}

static int on_head_end(llhttp_t *) {
        return HPE_PAUSED;
}

/* A request that goes wrong after its first line still counts as HTTP, so that it gets an answer. */
static Greeting parse_http(const char *data, size_t size) {
        static const llhttp_settings_t callbacks = {
                .on_header_field = on_part,
                .on_header_field_complete = on_part_end,
                .on_header_value = on_part,
                .on_header_value_complete = on_part_end,
                .on_headers_complete = on_head_end,
        };
        auto_buffer Head head = {};
        auto_cleanup(request_line_done) RequestLine line = {};
        llhttp_t parser;
        uint16_t port;

        llhttp_init(&parser, HTTP_REQUEST, &callbacks);
        parser.data = &head;

        ssize_t used = request_line_feed(&line, &parser, data, size);
        if (!line.is_whole)
                return (Greeting) { GREETING_OTHER, .is_whole = used < 0 };

        Greeting greeting = { .is_whole =
                                      llhttp_execute(&parser, data + used, size - (size_t) used) != HPE_OK };
        greeting.kind = parser.http_major == 1 ? GREETING_HTTP : GREETING_OTHER;

        const char *host = head_get(&head, "host", NULL);
        if (host && greeting.kind == GREETING_HTTP)
                (void) authority_parse(host, strcspn(host, " \t"), greeting.name, &port);
        return greeting;
}

Greeting greeting_parse(const char *data, size_t size) {
        if (size == 0)
                return (Greeting) {};
        return data[0] == SSL3_RT_HANDSHAKE ? parse_tls(data, size) : parse_http(data, size);
}

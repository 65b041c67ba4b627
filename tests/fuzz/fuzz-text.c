/* fuzz-text.c: the short strings in a request's path, query and headers; a server's address; and a SOCKS
 * proxy's replies. */
#include "api/native/cursor.h"
#include "api/router/match.h"
#include "fuzz.h"
#include "gateway/tcp/socks.h"
#include "lib/base/clock.h"
#include "lib/base/encoding.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "lib/egress/http.h"
#include "lib/http/download.h"
#include "lib/rack/endpoint.h"
#include "lib/service/access/tokens.h"

/* The gateway reads as much as it is told into SOCKS_REPLY_MAX bytes. */
static void check_socks_reply(SocksStep step, const uint8_t *data, size_t size) {
        ssize_t lacking;

        for (size_t taken = 0; taken <= size && (lacking = socks_reply_lacks(step, data, taken)) > 0;) {
                taken += (size_t) lacking;
                require(taken <= SOCKS_REPLY_MAX);
        }
}

static void check_download_headers(const char *text, int64_t size) {
        auto_buffer Buffer disposition = {};
        ByteRange range;

        require(byte_range_parse(text, size, &range) <= 0 ||
                (range.offset >= 0 && range.length > 0 && range.length <= size - range.offset));
        require(disposition_format(text, &disposition) >= 0 && !strpbrk(buffer_data(&disposition), "\r\n"));
}

static void check_forged_pass(const char *text) {
        static Service service = { .token_key.is_known = true };
        TokenText token;

        require(pass_open(&(Caller) { .service = &service }, text, strlen(text), "link1", &token) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_free char *text = strndup((const char *) data, size);
        char position[CURSOR_POSITION_SIZE];
        PathMatch match;
        usec_t time;
        Uuid id;

        require(text);
        require(duration_parse(text, &time) < 0 || time > 0);
        require(uuid_parse(text, &id) < 0 || text_is_made_of(id.text, LOWER_HEX "-", 36, 36));
        require(!path_match("/s/{a}/p/{b}:kill", text, &match) || match.count == 2);
        (void) cursor_decode("/sandboxes", text, position);
        (void) timestamp_parse(text, &time);

        check_download_headers(text, (int64_t) size);
        check_forged_pass(text);

        Endpoint endpoint = endpoint_parse(text, LINK_PORT);
        require(endpoint.port >= 0 && endpoint.port <= UINT16_MAX && strstr(text, endpoint.host));

        auto_buffer Buffer decoded = {};
        Proxy proxy;
        require(base64_decode((const char *) data, size, &decoded) < 0 || decoded.size <= size);
        require(!proxy_parse(text, &proxy) || (proxy.port > 0 && !strpbrk(proxy.login, "\r\n")));
        (void) uuid_parse_compact(text, &id);
        for (SocksStep step = SOCKS_METHOD; step <= SOCKS_CONNECT; step++)
                check_socks_reply(step, data, size);

        text_make_printable(text);
        auto_json json_t *printable = json_string(text);
        require(printable);
        return 0;
}

/* fuzz-http2.c: HTTP/2 from both sides, after their prefaces. The server must get only requests for the
 * allowed host. */
#include <nghttp2/nghttp2.h>

#include "gateway/http/http.h"
#include "relay.h"

#define EMPTY_SETTINGS "\0\0\0\4\0\0\0\0\0"

static int on_field(nghttp2_session *, const nghttp2_frame *, const uint8_t *name, size_t,
                    const uint8_t *value, size_t size, uint8_t, void *) {
        require(!STR_IN_SET((const char *) name, ":authority", "host") ||
                is_good_host((const char *) value, size));
        require(!streq((const char *) name, ":method") || !streq((const char *) value, "CONNECT"));
        return 0;
}

static void check_requests(const Buffer *sent) {
        nghttp2_session_callbacks *callbacks = NULL;
        nghttp2_session *server = NULL;

        require(nghttp2_session_callbacks_new(&callbacks) >= 0);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
        require(nghttp2_session_server_new(&server, callbacks, NULL) >= 0);
        (void) nghttp2_session_mem_recv2(server, (const uint8_t *) buffer_data(sent), sent->size);
        nghttp2_session_del(server);
        nghttp2_session_callbacks_del(callbacks);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        static const char of_guest[] = NGHTTP2_CLIENT_MAGIC EMPTY_SETTINGS, of_server[] = EMPTY_SETTINGS;
        Relayed relayed;

        relayed_open(&relayed);
        require(write(relayed.guest, of_guest, sizeof(of_guest) - 1) > 0 &&
                write(relayed.server, of_server, sizeof(of_server) - 1) > 0);

        Http2 *http = http2_new(&relayed.flow);
        relayed_run(&relayed, http2_pump, http, data, size);
        http2_free(http);

        check_requests(&relayed.flow.server.wire);
        relayed_done(&relayed);
        return 0;
}

/* fuzz-text.c: the short strings in a request's path, query and headers, and a server's address. */
#include "api/native/cursor.h"
#include "api/native/match.h"
#include "fuzz.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "lib/rack/endpoint.h"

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

        Endpoint endpoint = endpoint_parse(text, LINK_PORT);
        require(endpoint.port >= 0 && endpoint.port <= UINT16_MAX && strstr(text, endpoint.host));

        text_make_printable(text);
        auto_json json_t *printable = json_string(text);
        require(printable);
        return 0;
}

/* fuzz-request.c: what the API reads from a request once the server has parsed it. The input is a line for
 * the target, one for each of the headers below, and a body of Connect envelopes. */
#include "api/e2b/connect.h"
#include "api/e2b/format.h"
#include "api/e2b/target.h"
#include "api/native/format.h"
#include "fuzz.h"
#include "lib/http/header.h"

static const char *const header_names[] = { "host",
                                            "authorization",
                                            "e2b-sandbox-id",
                                            "e2b-sandbox-port",
                                            "sec-websocket-protocol",
                                            "connect-timeout-ms" };
static char *target, *headers[ELEMENTSOF(header_names)];

/* The linker puts these two in the place of the server's. */
const char *fuzzed_target(const HttpRequest *) __asm__("__wrap_http_target");
const char *fuzzed_header(const HttpRequest *, const char *name) __asm__("__wrap_http_header");

const char *fuzzed_target(const HttpRequest *) {
        return target;
}

const char *fuzzed_header(const HttpRequest *, const char *name) {
        for (size_t i = 0; i < ELEMENTSOF(headers); i++)
                if (streq(name, header_names[i]) && headers[i][0])
                        return headers[i];
        return NULL;
}

/* Each in memory of its own, so that a read past its end shows. */
static char *take_line(Buffer *input) {
        const char *start = buffer_data(input), *end = memchr(start, '\n', input->size);
        size_t length = end ? (size_t) (end - start) : input->size;
        char *line = strndup(start, length);

        require(line);
        buffer_consume(input, length + (end != NULL));
        return line;
}

static void check_head(Call *call) {
        auto_json json_t *filter = json_object();
        const char *query = strchr(target, '?');
        PortAddress address;
        RouteMatch match;

        if (port_address_find(NULL, &address))
                require(address.port > 0 && address.port <= UINT16_MAX &&
                        address.prefix_length <= strlen(target));
        (void) route_find(&native_format, &(RequestLine) { "POST", target, .path = target }, &match);
        if (route_find(&e2b_format, &(RequestLine) { "GET", .target = target }, &match))
                require(e2b_format.take_parameters(call, &match.parameters) >= 0);
        (void) e2b_metadata_parse(query ? query + 1 : NULL, filter, &(Fault) {});
        (void) connect_timeout(call);
        (void) token_is_listed(target, "close");

        /* These go into replies and statements, which take nothing but UTF-8. */
        BasicUser user = request_basic_user(NULL);
        Name token = attach_token_offered(NULL);
        auto_json json_t *texts = json_pack("[sssss]", call->name, call->second_name, user.text, token.text,
                                            request_host(NULL));
        require(texts);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        Call call = { .route = &(Route) { .request = "E2bInputFrame" } };

        require(buffer_append(&call.input, data, size) >= 0);
        target = take_line(&call.input);
        for (size_t i = 0; i < ELEMENTSOF(headers); i++)
                headers[i] = take_line(&call.input);

        check_head(&call);
        e2b_filename_unescape(target);
        while (connect_take_message(&call) > 0)
                require(json_is_object(call.body));

        json_decref(call.body);
        buffer_done(&call.input);
        free(target);
        for (size_t i = 0; i < ELEMENTSOF(headers); i++)
                free(headers[i]);
        return 0;
}

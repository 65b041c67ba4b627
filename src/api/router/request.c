/* request.c: reads credentials, bodies and other headers from a request, and limits the rate of requests. */
#include "api/router/request.h"

#include "lib/base/setting.h"
#include "lib/service/guest/session.h"
#include "lib/task/offload.h"
#include "lib/task/stopwatch.h"

#define IDEMPOTENCY_KEY_MAX 1024
#define ANONYMOUS_BODY_MAX (4 * KIB)

int request_authenticate(Caller *caller, const char *key) {
        return principal_of_key(caller->service->db, key, &caller->principal, &caller->fault);
}

int request_count(Caller *caller) {
        return caller->principal.rate.burst == 0
                       ? 0
                       : rate_require(organization_of(caller), caller->principal.rate,
                                      "the organization is over its rate of requests", &caller->fault);
}

static const Rate failures = { .interval = SEC, .burst = 60 };

int request_begin_attempt(Caller *caller, const HttpRequest *http, const char *what) {
        return rate_require(FORMAT("%s from %s", what, http_peer(http)), failures,
                            FORMAT("too many %s from this address have failed", what), &caller->fault);
}

void request_attempt_succeeded(const HttpRequest *http, const char *what) {
        rate_refund(FORMAT("%s from %s", what, http_peer(http)), failures);
}

static int explain_body(Caller *caller, int result) {
        if (result == -ENOBUFS) {
                fault_ensure(&caller->fault, result);
                return FAULTED;
        }
        return result < 0 ? fail(&caller->fault, FAULT_STALLED, "the request's body did not arrive in time")
                          : result;
}

int request_read_body(Caller *caller, HttpRequest *http, size_t limit, Buffer *ret) {
        if (!http_is_admitted(http))
                limit = MIN(limit, ANONYMOUS_BODY_MAX);

        int r = http_read_body(http, limit, ret);

        return r == -EMSGSIZE
                       ? fail(&caller->fault, FAULT_TOO_LARGE, "the body is larger than %zu bytes", limit)
                       : explain_body(caller, r);
}

int request_read_piece(Caller *caller, HttpRequest *http, Buffer *piece) {
        buffer_done(piece);
        return explain_body(caller, http_read_piece(http, piece));
}

int request_take_key(Caller *caller, const HttpRequest *http, json_t *scope, json_t *request) {
        auto_json json_t *owned_scope = scope, *owned_request = request;
        const char *key = http_header(http, "idempotency-key");
        size_t length = 0;

        while (key && ((key[length] >= ' ' && key[length] <= '~') || key[length] == '\t'))
                length++;
        if (length == 0 || length > IDEMPOTENCY_KEY_MAX || key[length] != '\0')
                return fail_field(
                        &caller->fault, FAULT_INVALID, "Idempotency-Key",
                        "this route needs an Idempotency-Key header of 1 to %d printable ASCII bytes, "
                        "such as a new UUID",
                        IDEMPOTENCY_KEY_MAX);

        caller->is_idempotent = true;
        int r = json_array_append_new(owned_scope, json_string(key)) < 0
                        ? -ENOMEM
                        : sha256_of_json(owned_scope, &caller->idempotency_key);
        return r < 0 ? r : offload_sha256_of_json(owned_request, &caller->request);
}

void request_add_timing(HttpRequest *http) {
        ServerTiming timing = stopwatch_format();

        http_add_header(http, "Server-Timing", timing.text);
}

BasicUser request_basic_user(const HttpRequest *http) {
        const char *header = http_header(http, "authorization");
        auto_buffer Buffer login = {};
        BasicUser user = {};

        if (header && strncasecmp(header, "Basic ", 6) == 0 &&
            base64_decode(header + 6, strlen(header + 6), &login) >= 0 && buffer_append(&login, "", 1) >= 0)
                text_make_printable(text_set(user.text, "%.*s", (int) strcspn(buffer_data(&login), ":"),
                                             buffer_data(&login)));
        return user;
}

Name attach_token_offered(const HttpRequest *http) {
        const char *list = http_header(http, "sec-websocket-protocol"),
                   *found = list ? strstr(list, ATTACH_TOKEN_PREFIX) : NULL;
        Name token = {};

        if (found)
                text_set(token.text, "%.*s", (int) strspn(found, LETTERS DIGITS "_"), found);
        return token;
}

const char *request_host(const HttpRequest *http) {
        const char *host = http_header(http, "host");

        return text_is_made_of(host, LETTERS DIGITS "-._:[]", 1, 260) ? host : "localhost";
}

/* The Host's ":port", or "". */
static const char *port_of_host(const HttpRequest *http) {
        const char *port = strrchr(request_host(http), ':');

        return port && !strchr(port, ']') ? port : "";
}

static const char *name_of_host(const HttpRequest *http, char out[300]) {
        const char *host = request_host(http);

        return text_format(out, 300, "%.*s", (int) (strlen(host) - strlen(port_of_host(http))), host);
}

bool request_host_is_address(const HttpRequest *http) {
        char name[300];

        return name_of_host(http, name)[0] == '[' || text_is_made_of(name, DIGITS ".", 1, SIZE_MAX);
}

json_t *request_sandbox_domain(const Service *service, const HttpRequest *http) {
        char name[300];
        const char *domain = service->sandbox_domain;

        if (!domain && streq(strrchr(name_of_host(http, name), '.'), ".localhost"))
                domain = LOCAL_SANDBOX_DOMAIN;
        return domain ? json_sprintf("%s%s", domain, port_of_host(http)) : NULL;
}

json_t *request_browser_domain(const Service *service, const HttpRequest *http) {
        json_t *domain = request_sandbox_domain(service, http);
        char name[300];

        if (!domain && STR_IN_SET(name_of_host(http, name), "localhost", "127.0.0.1", "[::1]"))
                return json_sprintf(LOCAL_SANDBOX_DOMAIN "%s", port_of_host(http));
        return domain;
}

/* proxy.c: rewrites a request's head for the guest, and the response's head for the client. Both heads are
 * written anew from parsed fields, so neither side sees the other's framing. keep_alive.h says when the
 * connection to the guest is used again. */
#include "api/proxy/proxy.h"

#include <inttypes.h>

#include "api/proxy/browser.h"
#include "api/proxy/cell.h"
#include "api/proxy/guest_tls.h"
#include "api/proxy/keep_alive.h"
#include "api/proxy/tunnel.h"
#include "api/router/request.h"
#include "lib/http/response.h"
#include "lib/model/api_key.h"
#include "lib/service/access/tokens.h"
#include "lib/service/activity/admission.h"
#include "lib/service/guest/session.h"

#define PIECE_SIZE (256 * KIB)
#define READS_A_TURN 16
#define DEBUGGER_DOCUMENT_MAX MIB

#define HOP_BY_HOP                                                                                           \
        "connection, keep-alive, proxy-connection, proxy-authenticate, proxy-authorization, te, trailer, "   \
        "transfer-encoding, upgrade, content-length"
#define OURS                                                                                                 \
        "host, expect, e2b-sandbox-id, e2b-sandbox-port, e2b-traffic-access-token, x-space-port-token, x-space-host"
/* With these, one response would change how a browser treats the whole origin. */
#define ORIGIN_WIDE                                                                                          \
        "set-cookie, set-login, clear-site-data, service-worker-allowed, strict-transport-security, "        \
        "alt-svc, nel, report-to, reporting-endpoints, www-authenticate, accept-ch"
#define SANDBOXING_POLICY "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads"

typedef struct Proxy {
        const Forward *forward;
        HttpRequest *http;
        Channel channel;
        Reply reply;
        Cell cell;
        KeepAlive keep_alive;
        Buffer input, body;
        char host[300];
        bool upgrades;
        bool is_broken; /* The connection to the server has ended, or did not carry HTTP. */
        unsigned reads;
} Proxy;

static void proxy_done(Proxy *proxy) {
        cell_done(&proxy->cell);
        keep_alive_end(&proxy->keep_alive, proxy->reply.is_complete && proxy->reply.keeps_connection &&
                                                   !proxy->is_broken && proxy->input.size == 0);
        channel_done(&proxy->channel);
        reply_done(&proxy->reply);
        buffer_done(&proxy->input);
        buffer_done(&proxy->body);
}

char *proxy_strip_prefix(const char *target, size_t length) {
        char *rest = NULL;

        return asprintf(&rest, "%s%s", target[length] == '/' ? "" : "/", target + length) < 0 ? NULL : rest;
}

static const char *guest_scheme(const Proxy *proxy) {
        return proxy->forward->uses_tls ? "https" : "http";
}

static bool has_token(const char *value, const char *prefix, size_t digits) {
        for (const char *found = strstr(value, prefix); found; found = strstr(found + 1, prefix))
                if (strspn(found + strlen(prefix), LOWER_HEX "ABCDEF") >= digits)
                        return true;
        return false;
}

static bool holds_credential(const Proxy *proxy, const char *value) {
        const char *token = proxy->forward->token;

        return has_token(value, KEY_PREFIX, KEY_HEX_DIGITS) || has_token(value, ATTACH_TOKEN_PREFIX, 64) ||
               has_token(value, TOKEN_PREFIX, 64) || (token && strstr(value, token));
}

/* The tokens of the first release have no prefix, so only the database can tell one from a secret of the
 * guest's own. If it does not answer, the text is taken for a token. */
static bool is_unprefixed_token(const Proxy *proxy, const char *text) {
        return text_is_made_of(text, LOWER_HEX, 64, 64) &&
               token_may_exist(proxy->forward->caller->service, text);
}

static bool login_holds_credential(const Proxy *proxy, const char *encoded) {
        auto_buffer Buffer login = {};

        if (base64_decode(encoded, strlen(encoded), &login) < 0 || buffer_append(&login, "", 1) < 0)
                return false;

        char *password = login.memory;
        const char *user = strsep(&password, ":");
        return holds_credential(proxy, user) || is_unprefixed_token(proxy, user) ||
               (password && (holds_credential(proxy, password) || is_unprefixed_token(proxy, password)));
}

/* Applications in a guest use Authorization and X-Access-Token too, so these are judged by what they hold. */
static bool line_holds_credential(const Proxy *proxy, const char *name, const char *value) {
        if (holds_credential(proxy, value))
                return true;
        if (!token_is_listed("authorization, x-access-token", name))
                return false;

        const char *space = strrchr(value, ' '), *last_word = space ? space + 1 : value;
        return strncasecmp(value, "Basic ", strlen("Basic ")) == 0 ? login_holds_credential(proxy, last_word)
                                                                   : is_unprefixed_token(proxy, last_word);
}

static int append_subprotocols(const Proxy *proxy, Buffer *head, const char *name, const char *list) {
        auto_free char *copy = strdup(list);
        auto_json json_t *kept = json_array();
        char *rest = copy;

        for (const char *entry; (entry = strsep(&rest, ", \t"));)
                if (entry[0] && !holds_credential(proxy, entry))
                        json_array_append_new(kept, json_string_nocheck(entry));
        return json_array_size(kept) > 0 ? buffer_printf(head, "%s: %s\r\n", name, JOIN(kept, ", ")) : 0;
}

static int append_other_cookies(Buffer *head, const char *name, const char *list) {
        auto_free char *copy = strdup(list);
        auto_buffer Buffer kept = {};
        char *rest = copy;

        int r = copy ? 0 : -ENOMEM;
        for (const char *cookie; r >= 0 && (cookie = strsep(&rest, ";"));)
                if (!strstr(cookie, PASS_COOKIE "="))
                        r = buffer_printf(&kept, "%s%s", kept.size > 0 ? "; " : "",
                                          cookie + strspn(cookie, " "));
        return r < 0 || kept.size == 0 ? r : buffer_printf(head, "%s: %s\r\n", name, buffer_data(&kept));
}

static int append_line(const Proxy *proxy, Buffer *head, const char *name, const char *value) {
        const Forward *forward = proxy->forward;
        const char *origin = strcasecmp(name, "origin") == 0 ? strstr(value, "://") : NULL;

        if (strcasecmp(name, "sec-websocket-protocol") == 0)
                return append_subprotocols(proxy, head, name, value);
        if (token_is_listed(HOP_BY_HOP ", " OURS, name) ||
            http_header_lists(proxy->http, "connection", name) || line_holds_credential(proxy, name, value) ||
            (!forward->has_own_origin && strcasecmp(name, "cookie") == 0) ||
            (forward->routes_by_login && strcasecmp(name, "authorization") == 0))
                return 0;

        if (strcasecmp(name, "cookie") == 0 && strstr(value, PASS_COOKIE "="))
                return append_other_cookies(head, name, value);

        /* A page's requests to its own server must still look so, now that the server has another name. */
        if (origin && !forward->host && forward->has_own_origin &&
            streq(origin + 3, request_host(proxy->http)))
                return buffer_printf(head, "%s: %s://%s\r\n", name, guest_scheme(proxy), proxy->host);
        return buffer_printf(head, "%s: %s\r\n", name, value);
}

static int send_head(Proxy *proxy) {
        HttpRequest *http = proxy->http;
        int64_t length = http_body_length(http);
        auto_buffer Buffer head = {};

        int r = buffer_printf(&head, "%s %s HTTP/1.1\r\nHost: %s\r\nX-Space-Host: %s\r\nConnection: %s\r\n",
                              http_method(http), proxy->forward->target, proxy->host, request_host(http),
                              proxy->upgrades               ? "Upgrade"
                              : proxy->keep_alive.is_wanted ? "keep-alive"
                                                            : "close");
        if (r >= 0 && proxy->upgrades)
                r = buffer_printf(&head, "Upgrade: %s\r\n", http_header(http, "upgrade"));
        if (r >= 0 && length == INT64_MAX)
                r = buffer_append_text(&head, "Transfer-Encoding: chunked\r\n");
        else if (r >= 0 && http_header(http, "content-length"))
                r = buffer_printf(&head, "Content-Length: %" PRId64 "\r\n", length);
        for_each_item(line, http_header_lines(http))
                r = r < 0 ? r : append_line(proxy, &head, line_name(line), line_value(line));
        if (r >= 0)
                r = buffer_append_text(&head, "\r\n");
        if (r < 0)
                return r;

        r = channel_send(&proxy->channel, &head);
        proxy->is_broken = r < 0;
        return r;
}

static int send_text(Proxy *proxy, const char *text) {
        int r = buffer_append_text(&proxy->channel.output, text);

        return r < 0 ? r : channel_send(&proxy->channel, &proxy->channel.output);
}

/* A server that stops reading may have answered all the same, so only the client's failures count. */
static int send_body(Proxy *proxy) {
        bool is_chunked = http_body_length(proxy->http) == INT64_MAX;
        auto_buffer Buffer piece = {};
        int r = 0, sent = 0;

        while (sent >= 0 && (r = request_read_piece(proxy->forward->caller, proxy->http, &piece)) > 0) {
                cell_take_request(&proxy->cell, &piece);
                sent = is_chunked ? send_text(proxy, FORMAT("%zx\r\n", piece.size)) : 0;
                if (sent >= 0)
                        sent = channel_send(&proxy->channel, &piece);
                if (sent >= 0 && is_chunked)
                        sent = send_text(proxy, "\r\n");
        }
        if (r == 0 && is_chunked)
                (void) send_text(proxy, "0\r\n\r\n");
        return MIN(r, 0);
}

/* A cell is recorded even if its request breaks off, since the interpreter may have had enough of it. */
static int send_request(Proxy *proxy) {
        proxy->cell.is_cell =
                is_cell_request(proxy->forward->port, http_method(proxy->http), proxy->forward->target);

        int r = proxy->cell.is_cell ? activity_admit_command(proxy->forward->caller, &proxy->forward->sandbox)
                                    : 0;
        if (r >= 0)
                r = send_head(proxy);
        if (r < 0)
                return r;

        r = send_body(proxy);
        cell_begin(&proxy->cell, proxy->forward->caller, &proxy->channel.sandbox);
        return r;
}

/* A server may take as long as its client cares to wait. */
static int wait_once(Proxy *proxy, uint32_t events) {
        const Forward *forward = proxy->forward;
        bool has_changed = proxy->channel.watcher.signalled;

        int r = http_client_gone(proxy->http) ? -ECONNRESET : keep_alive_wait(&proxy->keep_alive, events);
        if (r >= 0 && has_changed && !forward->is_allowed(forward->userdata))
                return fail(&forward->caller->fault, FAULT_FORBIDDEN, "the port was closed");
        return r;
}

static int receive_some(Proxy *proxy) {
        /* A server that always has more to send must not keep the other tasks from running. */
        if (++proxy->reads % READS_A_TURN == 0) {
                task_wake(task_current());
                return wait_once(proxy, 0);
        }

        ssize_t count = proxy->input.size > 0 ? 1
                                              : channel_read(&proxy->channel, &proxy->input,
                                                             proxy->reply.status ? PIECE_SIZE : 16 * KIB);

        if (count == -EAGAIN)
                return wait_once(proxy, EPOLLIN);

        size_t had = proxy->reply.body->size;
        proxy->is_broken = count < 0 || (count > 0 ? reply_parse(&proxy->reply, &proxy->input)
                                                   : reply_end(&proxy->reply)) < 0;
        if (proxy->is_broken)
                return fail(&proxy->forward->caller->fault, FAULT_UPSTREAM, "the server on port %d %s",
                            proxy->forward->port,
                            count > 0 ? "did not answer in HTTP" : "closed the connection");

        cell_take_reply(&proxy->cell, buffer_data(proxy->reply.body) + had, proxy->reply.body->size - had);
        return 0;
}

static void add_location(const Proxy *proxy, const char *name, const char *value) {
        const char *below = proxy->forward->host
                                    ? NULL
                                    : startswith(value, FORMAT("%s://%s/", guest_scheme(proxy), proxy->host));
        const char *path = below ? below - 1 : value, *prefix = proxy->forward->prefix;
        auto_free char *location = NULL;

        if (asprintf(&location, "%s%s", prefix && path[0] == '/' && path[1] != '/' ? prefix : "", path) >= 0)
                http_add_header(proxy->http, name, location);
}

/* Without a Domain, a cookie is for the port's own name. With one, it could be for every tenant's. */
static void add_cookie(const Proxy *proxy, const char *name, const char *value) {
        auto_free char *copy = strdup(value);
        auto_buffer Buffer kept = {};
        char *rest = copy;

        int r = copy ? buffer_printf(&kept, "%s", strsep(&rest, ";")) : -ENOMEM;
        for (const char *attribute; r >= 0 && (attribute = strsep(&rest, ";"));)
                if (strncasecmp(attribute + strspn(attribute, " \t"), "domain", strlen("domain")) != 0)
                        r = buffer_printf(&kept, ";%s", attribute);
        if (r >= 0)
                http_add_header(proxy->http, name, buffer_data(&kept));
}

static void add_headers(const Proxy *proxy) {
        bool is_shared = !proxy->forward->has_own_origin;

        for_each_item(line, proxy->reply.lines) {
                const char *name = line_name(line);

                if (strcasecmp(name, "location") == 0)
                        add_location(proxy, name, line_value(line));
                else if (strcasecmp(name, "set-cookie") == 0 && !is_shared)
                        add_cookie(proxy, name, line_value(line));
                else if (!token_is_listed(HOP_BY_HOP, name) &&
                         !(is_shared && token_is_listed(ORIGIN_WIDE, name)))
                        http_add_header(proxy->http, name, line_value(line));
        }
        if (!is_shared)
                return;

        /* A second policy can only narrow the guest's own. */
        http_add_header(proxy->http, "Content-Security-Policy", SANDBOXING_POLICY);
        http_add_header(proxy->http, "X-Content-Type-Options", "nosniff");
        if (!proxy->forward->prefix)
                http_add_header(proxy->http, "Vary", "Authorization, E2b-Sandbox-Id, E2b-Sandbox-Port");
}

static int run_tunnel(Proxy *proxy, const char *protocol) {
        auto_buffer Buffer up = {};

        http_add_header(proxy->http, "Upgrade", protocol);
        int client = http_upgrade(proxy->http, &up);
        if (client >= 0)
                tunnel_run(proxy->forward, &proxy->channel, client, &up, &proxy->input);
        return 0;
}

static int relay_upgrade(Proxy *proxy) {
        const char *protocol = lines_find(proxy->reply.lines, "upgrade");
        Name token = attach_token_offered(proxy->http);

        if (!proxy->upgrades || !protocol || !protocol[0])
                return fail(&proxy->forward->caller->fault, FAULT_UPSTREAM,
                            "the server on port %d switched protocols unasked", proxy->forward->port);

        add_headers(proxy);
        /* A browser insists that one of the subprotocols that it offered is chosen. */
        if (token.text[0] && !lines_find(proxy->reply.lines, "sec-websocket-protocol"))
                http_add_header(proxy->http, "Sec-WebSocket-Protocol", token.text);
        return run_tunnel(proxy, protocol);
}

/* A browser's documents name its debugger's WebSockets as "ws://HOST/..." and "ws=HOST/...". */
static int relay_debugger_document(Proxy *proxy) {
        const char *url = proxy->forward->debugger_url, *place = strstr(url, "://");
        auto_buffer Buffer text = {};
        int r = 0;

        while (r >= 0 && !proxy->reply.is_complete)
                r = proxy->body.size > DEBUGGER_DOCUMENT_MAX ? -EFBIG : receive_some(proxy);
        if (r >= 0)
                r = buffer_append(&proxy->body, "", 1);

        for (const char *next = buffer_data(&proxy->body); r >= 0 && *next;) {
                const char *scheme = startswith(next, "ws://") ? "://" : startswith(next, "ws=") ? "=" : NULL;
                const char *rest = scheme ? startswith(next + 2 + strlen(scheme), proxy->host) : NULL;

                r = rest ? buffer_printf(&text, "%.*s%s%s", (int) (place - url), url, scheme, place + 3)
                         : buffer_append(&text, next, 1);
                next = rest ? rest : next + 1;
        }
        if (r < 0)
                return r;

        http_add_header(proxy->http, "X-Content-Type-Options", "nosniff");
        http_respond_text(proxy->http, proxy->reply.status, "application/json", &text);
        return 0;
}

static int relay_response(Proxy *proxy) {
        HttpRequest *http = proxy->http;
        int r = 0;

        add_headers(proxy);
        proxy->reply.body = http_stream_buffer(http);
        http_stream_begin_sized(http, proxy->reply.status,
                                proxy->reply.status == 204 ? 0 : proxy->reply.length);
        while (r >= 0 && !proxy->reply.is_complete) {
                r = http_stream_congested(http) ? wait_once(proxy, 0) : receive_some(proxy);
                if (http_stream_buffer(http)->size > 0)
                        http_stream_flush(http);
        }
        if (r < 0)
                http_stream_abort(http);
        return 0;
}

int proxy_dial(Channel *channel, const Forward *forward) {
        Fault *fault = &forward->caller->fault;

        int r = channel_open(
                channel, forward->caller, &forward->sandbox, "dial",
                json_pack("{si sb}", "port", forward->port, "skip_loopback", forward->skips_loopback));
        if (streq(fault_detail(fault, "reason"), "port_closed"))
                return fail(fault, FAULT_UPSTREAM,
                            "the sandbox is running but port is not open: nothing listens on %d%s",
                            forward->port, forward->skips_loopback ? " beyond loopback" : "");
        return r;
}

/* Takes a connection to the guest's server. A tunnel has neither TLS nor a request. */
static int connect_server(Proxy *proxy, bool may_reuse, bool is_tunnel) {
        const Forward *forward = proxy->forward;

        keep_alive_prepare(&proxy->keep_alive, &proxy->channel, forward, proxy->host, may_reuse);
        int r = proxy_dial(&proxy->channel, forward);
        if (r < 0)
                return r;

        keep_alive_begin(&proxy->keep_alive);
        if (forward->uses_tls && !is_tunnel && !proxy->channel.call.resumes_stream &&
            guest_tls_begin(&proxy->channel, proxy->host) < 0)
                return fail(&forward->caller->fault, FAULT_UPSTREAM,
                            "the server on port %d did not answer in TLS", forward->port);
        return 0;
}

/* Returns 1, with nothing answered, if a connection that had been kept was no longer good. */
static int forward_once(const Forward *forward, bool may_reuse) {
        HttpRequest *http = forward->http;
        auto_cleanup(proxy_done) Proxy proxy = { forward, http, .channel = CHANNEL_INIT };

        reply_init(&proxy.reply, &proxy.body, streq(http_method(http), "HEAD"));
        text_set(proxy.host, "%s", forward->host ? forward->host : FORMAT("localhost:%d", forward->port));
        proxy.upgrades = http_header_lists(http, "connection", "upgrade") && http_header(http, "upgrade") &&
                         !http_header_lists(http, "upgrade", "h2c");

        bool is_tunnel = proxy.upgrades && http_header_lists(http, "upgrade", "tcp");
        int r = connect_server(&proxy, may_reuse, is_tunnel);
        if (r >= 0 && is_tunnel) {
                activity_record_tunnel(forward->caller, &proxy.channel.sandbox, forward->port);
                keep_alive_note_answer(&proxy.keep_alive);
                return run_tunnel(&proxy, "tcp");
        }

        if (r >= 0)
                r = send_request(&proxy);
        if (r >= 0)
                http_watch_client(http);
        while (r >= 0 && proxy.reply.status == 0)
                r = receive_some(&proxy);
        if (r < 0)
                return proxy.is_broken && proxy.channel.call.resumes_stream ? 1 : r;

        keep_alive_note_answer(&proxy.keep_alive);
        cell_take_status(&proxy.cell, proxy.reply.status);
        if (proxy.reply.status == 101)
                return relay_upgrade(&proxy);
        return forward->debugger_url && startswith(forward->target, "/json") ? relay_debugger_document(&proxy)
                                                                             : relay_response(&proxy);
}

int proxy_forward(const Forward *forward) {
        if (forward->port == AGENT_PORT)
                return fail(&forward->caller->fault, FAULT_FORBIDDEN, "port %d is the guest's agent",
                            AGENT_PORT);

        int r = forward_once(forward, true);
        if (r <= 0)
                return r;

        forward->caller->fault = (Fault) {};
        return forward_once(forward, false);
}

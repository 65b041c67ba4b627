/* sessions.c: the routes that create commands and manage their sessions. */
#include <ctype.h>

#include "api/native/guest/handlers.h"
#include "api/native/page.h"
#include "api/native/routes.h"
#include "api/native/sse.h"
#include "lib/base/text.h"
#include "lib/service/access/tokens.h"
#include "lib/service/guest/files.h"
#include "lib/service/guest/ports.h"

#define TIMEOUT_DIGITS_MAX 9

json_t *session_id_to_json(const Session *session) {
        return id_to_json(session_prefix(session->kind), session->id.text);
}

static json_t *render_attach(const Session *session) {
        const char *path = FORMAT("/v1/sessions/%s%s", session_prefix(session->kind), session->id.text);
        bool is_proxy = IS_ONE_OF(session->kind, SESSION_PORT, SESSION_PROTOCOL);
        bool has_events = IS_ONE_OF(session->kind, SESSION_PROCESS, SESSION_FILE_WATCH);

        if (!session->token[0])
                return json_null();

        /* clang-format off */
        return json_pack("{ss+ ss? ss so s[sss*]}",
                "url", path, is_proxy ? PROXY_SUFFIX : "/attach",
                "events_url", has_events ? FORMAT("%s/events", path) : NULL,
                "token", session->token,
                "expires_at", time_to_json(session->token_expires_at),
                "token_transport", "authorization_header", "sec_websocket_protocol", is_proxy ? NULL : "first_frame");
        /* clang-format on */
}

static json_t *render_common(const Session *session) {
        /* clang-format off */
        return json_pack("{so so ss so so so}",
                "sandbox_id", id_to_json("sbx_", session->sandbox.text),
                "attach", render_attach(session),
                "state", session_state_name(session->state),
                "created_at", time_to_json(session->created_at),
                "updated_at", time_to_json(session->updated_at),
                "expires_at", time_to_json(session->expires_at));
        /* clang-format on */
}

json_t *command_to_json(const Session *session) {
        return json_merge(json_pack("{so so}", "session_id", session_id_to_json(session), "process_id",
                                    session_id_to_json(session)),
                          render_common(session));
}

static json_t *render_session(const Session *session) {
        const char *kind = session_kind_name(session->kind);

        /* clang-format off */
        return json_merge(json_pack("{so ss sI s[s+] sn sO? sO? sO?}",
                "id", session_id_to_json(session),
                "kind", kind,
                "reconnect_count", (json_int_t) MAX(session->attach_count - 1, 0),
                "scopes", kind, ":connect",
                "last_reconnect_reason",
                "target_port", field(session->target, "port"),
                "target_protocol", field(session->target, "protocol"),
                "target_path", field(session->target, "path")),
                render_common(session));
        /* clang-format on */
}

static int check_directory(Call *call, const char *cwd) {
        for (const char *p = cwd; p && *p; p++)
                if (iscntrl((unsigned char) *p))
                        return fail_field(&call->caller.fault, FAULT_INVALID, "cwd",
                                          "cwd must have no control characters");
        return guest_check_path(&call->caller, "cwd", cwd);
}

int command_request_parse(Call *call, const json_t *command, json_t **ret) {
        const char *timeout_text = field_text(command, "timeout");
        usec_t timeout = 0;

        if (check_directory(call, field_text(command, "cwd")) < 0)
                return FAULTED;

        int r = timeout_text ? duration_parse(timeout_text, &timeout) : 0;
        if (r == -EINVAL || (timeout_text && strspn(timeout_text, DIGITS) > TIMEOUT_DIGITS_MAX))
                return fail_field(
                        &call->caller.fault, FAULT_INVALID, "timeout",
                        "timeout must be a duration such as 30s, 1.5m or 2h, of at most %d whole digits",
                        TIMEOUT_DIGITS_MAX);

        /* One too long to hold (over a century) is as good as none. */
        *ret = json_merge(json_pick(command, "command", "cwd", "env", "user", "pty"),
                          json_pack("{sI so*}", "timeout_usec", (json_int_t) timeout, "stdin",
                                    field_bool(command, "stdin") ? json_true() : NULL));
        return *ret ? 0 : -ENOMEM;
}

static int create_session(Call *call, SessionKind kind, bool attaches, Session *session) {
        auto_json json_t *request = NULL;

        int r = command_request_parse(call, call->body, &request);
        if (r < 0)
                return r;
        return attaches ? session_create_attached(&call->caller, &call->sandbox, request, session)
                        : session_create(&call->caller, &call->sandbox, kind, request, session);
}

int handle_create_command(Call *call) {
        auto_session Session session = {};
        int64_t position;

        /* A bad header is refused before anything is made. */
        int r = sse_is_wanted(call) ? sse_last_event_id(call, &position) : 0;
        if (sse_is_wanted(call) && field(call->body, "pty"))
                return fail_field(&call->caller.fault, FAULT_INVALID, "pty",
                                  "pty needs a WebSocket, and not an event stream");
        if (r >= 0)
                r = create_session(call, SESSION_PROCESS, sse_is_wanted(call), &session);
        if (r < 0)
                return r;
        if (!sse_is_wanted(call))
                return call_reply(call, command_to_json(&session));

        auto_json json_t *first =
                json_pack("{ss so}", "type", "command", "command", command_to_json(&session));
        return first ? stream_session(call, &session, first) : -ENOMEM;
}

int handle_create_session(Call *call) {
        auto_session Session session = {};
        int r = create_session(call, SESSION_PROCESS, false, &session);
        return r < 0 ? r : call_reply(call, render_session(&session));
}

int handle_create_terminal(Call *call) {
        auto_session Session session = {};
        json_t *body = call->body;

        if (json_array_size(field(body, "command")) == 0)
                json_object_set_new(body, "command", json_pack("[s]", "/bin/sh"));
        json_object_set_new(body, "pty",
                            field(body, "size") ? json_incref(field(body, "size"))
                                                : json_pack("{si si}", "cols", 80, "rows", 24));

        int r = create_session(call, SESSION_TERMINAL, false, &session);
        return r < 0 ? r : call_reply(call, render_session(&session));
}

int handle_create_target_session(Call *call) {
        SessionKind kind = field(call->body, "path")                 ? SESSION_FILE_WATCH
                           : field_is(call->body, "protocol", "cdp") ? SESSION_PROTOCOL
                                                                     : SESSION_PORT;
        auto_session Session session = {};

        int r = field(call->body, "path")
                        ? guest_check_path(&call->caller, "path", field_text(call->body, "path"))
                        : port_check(&call->caller, field_int(call->body, "port"));
        if (r >= 0)
                r = session_create(&call->caller, &call->sandbox, kind, call->body, &session);
        return r < 0 ? r : call_reply(call, render_session(&session));
}

static json_t *render_listed(const json_t *row) {
        auto_session Session session = {};

        return session_decode(row, &session) < 0 ? NULL : render_session(&session);
}

int handle_list_sessions(Call *call) {
        const char *kind = http_query(call->http, "kind");
        auto_page PageRows page = {};
        PageRequest request;

        if (kind && !session_kind_parse(kind))
                return fail_field(&call->caller.fault, FAULT_INVALID, "kind",
                                  "kind must be terminal, process, file_watch, port or protocol");

        int r = page_begin(call, BY_ID, &request);
        if (r >= 0)
                r = sessions_list(&call->caller, &call->sandbox, session_kind_parse(kind), &request, &page);
        return r < 0 ? r : page_reply_rows(call, &request, &page, render_listed);
}

static int reply_with_session(Call *call,
                              int (*act)(Caller *, const Uuid *sandbox, const Uuid *id, Session *)) {
        auto_session Session session = {};

        int r = sandbox_require(&call->caller, &call->sandbox);
        if (r >= 0)
                r = act(&call->caller, &call->sandbox, &call->id, &session);
        return r < 0 ? r : call_reply(call, render_session(&session));
}

int handle_get_session(Call *call) {
        return reply_with_session(call, session_load);
}

int handle_renew_session(Call *call) {
        return reply_with_session(call, session_renew);
}

int handle_revoke_session(Call *call) {
        return reply_with_session(call, session_revoke);
}

int handle_rotate_sandbox_tokens(Call *call) {
        int r = sandbox_rotate_tokens(&call->caller, &call->sandbox);

        return r < 0 ? r : call_reply_ok(call);
}

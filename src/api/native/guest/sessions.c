/* sessions.c: the routes that create commands and manage their sessions. */
#include <ctype.h>

#include "api/native/handlers.h"
#include "api/native/page.h"
#include "api/native/routes.h"
#include "api/native/sse.h"
#include "lib/base/text.h"
#include "lib/service/access/tokens.h"
#include "lib/service/guest/session.h"

#define TIMEOUT_DIGITS_MAX 9

json_t *session_id_to_json(const json_t *session) {
        return id_to_json(session_prefix(field_text(session, "kind")), field_text(session, "id"));
}

static json_t *render_attach(const json_t *row) {
        const char *kind = field_text(row, "kind"),
                   *path = FORMAT("/v1/sessions/%s%s", session_prefix(kind), field_text(row, "id"));
        bool is_proxy = STR_IN_SET(kind, "port", "protocol");

        if (!field(row, "token"))
                return json_null();
        return json_pack(
                "{ss+ ss? sO sO s[sss*]}", "url", path, is_proxy ? PROXY_SUFFIX : "/attach", "events_url",
                STR_IN_SET(kind, "process", "file_watch") ? FORMAT("%s/events", path) : NULL, "token",
                field(row, "token"), "expires_at", field(row, "token_expires_at"), "token_transport",
                "authorization_header", "sec_websocket_protocol", is_proxy ? NULL : "first_frame");
}

static json_t *render_common(const json_t *row) {
        return json_merge(json_pack("{so so}", "sandbox_id",
                                    id_to_json("sbx_", field_text(row, "sandbox_id")), "attach",
                                    render_attach(row)),
                          json_pick(row, "state", "created_at", "updated_at", "expires_at"));
}

static json_t *render_command(const json_t *row) {
        const char *id = field_text(row, "id");

        return json_merge(json_pack("{so so}", "session_id", id_to_json("proc_", id), "process_id",
                                    id_to_json("proc_", id)),
                          render_common(row));
}

static json_t *render_session(const json_t *row) {
        const char *kind = field_text(row, "kind");
        const json_t *target = field(row, "target");

        /* clang-format off */
return json_merge(json_pack("{so ss sI s[s+] sn sO? sO? sO?}",
        "id", session_id_to_json(row),
        "kind", kind,
        "reconnect_count", (json_int_t) MAX(field_int(row, "attach_count") - 1, 0),
        "scopes", kind, ":connect",
        "last_reconnect_reason",
        "target_port", field(target, "port"),
        "target_protocol", field(target, "protocol"),
        "target_path", field(target, "path")),
        render_common(row));
        /* clang-format on */
}

static int check_directory(Call *call) {
        const char *cwd = field_text(call->body, "cwd");

        for (const char *p = cwd; p && *p; p++)
                if (iscntrl((unsigned char) *p))
                        return fail_field(&call->caller.fault, FAULT_INVALID, "cwd",
                                          "cwd must have no control characters");
        return check_path(call, "cwd", cwd);
}

static int create_session(Call *call, const char *kind, bool attaches, json_t **row) {
        const char *timeout_text = field_text(call->body, "timeout");
        usec_t timeout = 0;

        if (check_directory(call) < 0)
                return FAULTED;

        int r = timeout_text ? duration_parse(timeout_text, &timeout) : 0;
        if (r == -EINVAL || (timeout_text && strspn(timeout_text, DIGITS) > TIMEOUT_DIGITS_MAX))
                return fail_field(
                        &call->caller.fault, FAULT_INVALID, "timeout",
                        "timeout must be a duration such as 30s, 1.5m or 2h, of at most %d whole digits",
                        TIMEOUT_DIGITS_MAX);

        /* One too long to hold (over a century) is as good as none. */
        auto_json json_t *request =
                json_merge(json_pick(call->body, "command", "cwd", "env", "user", "pty"),
                           json_pack("{sI so*}", "timeout_usec", (json_int_t) timeout, "stdin",
                                     field_bool(call->body, "stdin") ? json_true() : NULL));
        if (!request)
                return -ENOMEM;
        return attaches ? session_create_attached(&call->caller, &call->sandbox, request, row)
                        : session_create(&call->caller, &call->sandbox, kind, request, row);
}

int handle_create_command(Call *call) {
        auto_json json_t *row = NULL;
        int64_t position;

        /* A bad header is refused before anything is made. */
        int r = sse_is_wanted(call) ? sse_last_event_id(call, &position) : 0;
        if (sse_is_wanted(call) && field(call->body, "pty"))
                return fail_field(&call->caller.fault, FAULT_INVALID, "pty",
                                  "pty needs a WebSocket, and not an event stream");
        if (r >= 0)
                r = create_session(call, "process", sse_is_wanted(call), &row);
        if (r < 0)
                return r;
        if (!sse_is_wanted(call))
                return call_reply(call, render_command(row));

        auto_json json_t *first = json_pack("{ss so}", "type", "command", "command", render_command(row));
        return first ? stream_session(call, row, first) : -ENOMEM;
}

int handle_create_session(Call *call) {
        auto_json json_t *row = NULL;
        int r = create_session(call, "process", false, &row);
        return r < 0 ? r : call_reply(call, render_session(row));
}

int handle_create_terminal(Call *call) {
        auto_json json_t *row = NULL;
        json_t *body = call->body;

        if (json_array_size(field(body, "command")) == 0)
                json_object_set_new(body, "command", json_pack("[s]", "/bin/sh"));
        json_object_set_new(body, "pty",
                            field(body, "size") ? json_incref(field(body, "size"))
                                                : json_pack("{si si}", "cols", 80, "rows", 24));

        int r = create_session(call, "terminal", false, &row);
        return r < 0 ? r : call_reply(call, render_session(row));
}

int handle_create_target_session(Call *call) {
        const char *kind = field(call->body, "path")                 ? "file_watch"
                           : field_is(call->body, "protocol", "cdp") ? "protocol"
                                                                     : "port";
        auto_json json_t *row = NULL;

        int r = field(call->body, "path") ? check_path(call, "path", field_text(call->body, "path"))
                                          : check_port(call, field_int(call->body, "port"));
        if (r >= 0)
                r = session_create(&call->caller, &call->sandbox, kind, call->body, &row);
        return r < 0 ? r : call_reply(call, render_session(row));
}

int handle_list_sessions(Call *call) {
        const char *kind = http_query(call->http, "kind");
        auto_json json_t *sandbox = NULL;
        Page page;

        if (kind && !session_prefix(kind))
                return fail_field(&call->caller.fault, FAULT_INVALID, "kind",
                                  "kind must be terminal, process, file_watch, port or protocol");

        int r = page_begin(call, BY_ID, &page);
        if (r >= 0)
                r = sandbox_load(&call->caller, &call->sandbox, &sandbox);
        if (r < 0)
                return r;

        return page_reply(
                call, &page,
                SQL("SELECT id, sandbox_id, kind, state, target, attach_count, created_at, updated_at, expires_at "
                    "FROM sessions WHERE sandbox_id = $1 AND kind = coalesce($2, kind) "
                    " AND ($3::uuid IS NULL OR id < $3) ORDER BY id DESC LIMIT $4",
                    call->sandbox.text, kind, page.after, page.limit + 1),
                render_session);
}

static int reply_with_session(Call *call,
                              int (*act)(Caller *, const Uuid *sandbox, const Uuid *id, json_t **row)) {
        auto_json json_t *row = NULL;

        int r = sandbox_load(&call->caller, &call->sandbox, &row);
        if (r >= 0)
                r = act(&call->caller, &call->sandbox, &call->id, &row);
        return r < 0 ? r : call_reply(call, render_session(row));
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

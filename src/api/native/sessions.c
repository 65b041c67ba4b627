/* sessions.c: the routes that create commands and manage their sessions. */
#include <ctype.h>

#include "api/native/handlers.h"
#include "api/native/page.h"
#include "api/native/sse.h"
#include "api/session.h"
#include "lib/base/text.h"

#define TIMEOUT_DIGITS_MAX 9

static json_t *render_attach(const json_t *row) {
        const char *path = FORMAT("/v1/sessions/proc_%s", field_text(row, "id"));
        if (!field(row, "token"))
                return json_null();

        return json_pack("{ss+ ss+ sO sO s[s]}", "url", path, "/attach", "events_url", path, "/events",
                         "token", field(row, "token"), "expires_at", field(row, "token_expires_at"),
                         "token_transport", "authorization_header");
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

        return json_merge(
                json_pack("{so ss sI s[s+] sn sn sn sn}", "id", id_to_json("proc_", field_text(row, "id")),
                          "kind", kind, "reconnect_count",
                          (json_int_t) MAX(field_int(row, "attach_count") - 1, 0), "scopes", kind, ":connect",
                          "last_reconnect_reason", "target_port", "target_protocol", "target_path"),
                render_common(row));
}

/* The forms that are refused are those of another system's paths, which would be taken as relative. */
static bool is_guest_path(const char *path) {
        for (const char *p = path; *p; p++)
                if (iscntrl((unsigned char) *p))
                        return false;

        return !startswith(path, "//") && !startswith(path, "\\\\") &&
               !(isalpha((unsigned char) path[0]) && path[1] == ':');
}

static int create_session(Call *call, json_t **row) {
        const char *cwd = field_text(call->body, "cwd"), *timeout_text = field_text(call->body, "timeout");
        Fault *fault = &call->caller.fault;
        usec_t timeout = 0;

        if (field(call->body, "pty"))
                return fail_field(fault, FAULT_INVALID, "pty",
                                  "pty needs a WebSocket, which this node does not serve");
        if (cwd && !is_guest_path(cwd))
                return fail_field(
                        fault, FAULT_INVALID, "cwd",
                        "cwd must be a Linux path: no control characters, drive letter or leading // or \\\\");

        int r = timeout_text ? duration_parse(timeout_text, &timeout) : 0;
        if (r == -EINVAL || (timeout_text && strspn(timeout_text, DIGITS) > TIMEOUT_DIGITS_MAX))
                return fail_field(
                        fault, FAULT_INVALID, "timeout",
                        "timeout must be a duration such as 30s, 1.5m or 2h, of at most %d whole digits",
                        TIMEOUT_DIGITS_MAX);

        /* One too long to hold (over a century) is as good as none. */
        auto_json json_t *request = json_merge(json_pick(call->body, "command", "cwd", "env", "user"),
                                               json_pack("{sI}", "timeout_usec", (json_int_t) timeout));
        return request ? session_create(&call->caller, &call->sandbox, request, row) : -ENOMEM;
}

int handle_create_command(Call *call) {
        auto_json json_t *row = NULL;
        int64_t position;

        /* A bad header is refused before anything is made. */
        int r = sse_is_wanted(call) ? sse_last_event_id(call, &position) : 0;
        if (r >= 0)
                r = create_session(call, &row);
        if (r < 0)
                return r;
        if (!sse_is_wanted(call))
                return call_reply(call, render_command(row));

        auto_json json_t *first = json_pack("{ss so}", "type", "command", "command", render_command(row));
        return first ? stream_session(call, row, first) : -ENOMEM;
}

int handle_create_session(Call *call) {
        auto_json json_t *row = NULL;
        int r = create_session(call, &row);
        return r < 0 ? r : call_reply(call, render_session(row));
}

int handle_list_sessions(Call *call) {
        const char *kind = http_query(call->http, "kind");
        auto_json json_t *sandbox = NULL;
        Page page;

        if (kind && !STR_IN_SET(kind, "terminal", "process", "file_watch", "port", "protocol"))
                return fail_field(&call->caller.fault, FAULT_INVALID, "kind",
                                  "kind must be terminal, process, file_watch, port or protocol");

        int r = page_begin(call, BY_ID, &page);
        if (r >= 0)
                r = sandbox_load(&call->caller, &call->sandbox, &sandbox);
        if (r < 0)
                return r;

        return page_reply(
                call, &page,
                SQL("SELECT id, sandbox_id, kind, state, attach_count, created_at, updated_at, expires_at "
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

/* action.c: the table of what each action needs, and authorize(). */
#include "lib/service/access/action.h"

#include "lib/service/access/bounds.h"

/* A request that hands out a token or a secret needs the scope for what that would open, even if it changes
 * nothing. */
/* clang-format off */
static const ActionRule rules[ACTION_COUNT] = {
        [ACTION_PUBLIC]                   = { .authentication = AUTH_NONE },

        [ACTION_READ_BASICS]              = { .allows_bounded = true },
        [ACTION_CHANGE_OWN_PASSWORD]      = { .allows_bounded = true },
        [ACTION_SIGN_OUT]                 = { .revokes_access = true, .allows_bounded = true },
        [ACTION_MINT_KEYS]                = { .is_audited = true, .allows_bounded = true },
        [ACTION_REVOKE_MINTED_KEYS]       = { .is_audited = true, .revokes_access = true, .allows_bounded = true },

        [ACTION_READ_SANDBOXES]           = { .scopes = "sandboxes:read", .allows_bounded = true },
        [ACTION_CHANGE_SANDBOXES]         = { .scopes = "sandboxes:write", .allows_bounded = true },
        [ACTION_ROTATE_SANDBOX_TOKENS]    = { .scopes = "sandboxes:write", .revokes_access = true, .allows_bounded = true },
        [ACTION_SAVE_SANDBOX_AS_TEMPLATE] = { .scopes = "sandboxes:write templates:write" },
        [ACTION_CHOOSE_NODE]              = { .needs_admin = true },

        [ACTION_USE_GUEST]                = { .scopes = "sandboxes:exec", .allows_bounded = true },
        [ACTION_CLOSE_GUEST_ACCESS]       = { .scopes = "sandboxes:exec", .revokes_access = true, .allows_bounded = true },
        /* A public port lets everyone in, and stays open after the key is gone. */
        [ACTION_PUBLISH_PORT]             = { .scopes = "sandboxes:write", .allows_bounded = true },

        [ACTION_READ_TEMPLATES]           = { .scopes = "templates:read", .allows_bounded = true },
        [ACTION_CHANGE_TEMPLATES]         = { .scopes = "templates:write" },

        [ACTION_READ_VOLUMES]             = { .scopes = "volumes:read", .allows_bounded = true },
        [ACTION_CHANGE_VOLUMES]           = { .scopes = "volumes:write" },
        [ACTION_ROTATE_VOLUME_TOKENS]     = { .scopes = "volumes:write", .revokes_access = true },

        [ACTION_READ_SECRETS]             = { .scopes = "secrets:read", .allows_bounded = true },
        [ACTION_CHANGE_SECRETS]           = { .scopes = "secrets:write", .is_audited = true },
        [ACTION_BIND_SECRETS]             = { .scopes = "secrets:write" },

        [ACTION_READ_EVENTS]              = { .scopes = "events:read", .allows_bounded = true },
        [ACTION_READ_USAGE]               = { .scopes = "events:read" },
        [ACTION_READ_WEBHOOKS]            = { .scopes = "events:read" },
        [ACTION_CHANGE_WEBHOOKS]          = { .scopes = "events:write", .is_audited = true },

        [ACTION_SEE_NODE_DETAILS]         = { .needs_admin = true },
        [ACTION_READ_METRICS]             = { .needs_admin = true, .scopes = "metrics:read" },
        [ACTION_ADMIN_READ]               = { .needs_admin = true, .scopes = "admin:read" },
        [ACTION_ADMIN_READ_SECRETS]       = { .needs_admin = true, .scopes = "admin:write", .is_audited = true },
        [ACTION_ADMIN_CHANGE]             = { .needs_admin = true, .scopes = "admin:write", .is_audited = true },

        [ACTION_USE_SESSION]              = { .authentication = AUTH_SESSION_TOKEN, .needs_token = true },
        /* A WebSocket may send its token in its first frame, which the handler then checks. */
        [ACTION_ATTACH_TO_SESSION]        = { .authentication = AUTH_SESSION_TOKEN },
        [ACTION_USE_ENVD]                 = { .authentication = AUTH_SANDBOX_TOKEN, .needs_token = true },
        /* As in E2B, it is enough to name the sandbox. */
        [ACTION_CHECK_ENVD_HEALTH]        = { .authentication = AUTH_SANDBOX_TOKEN },
        [ACTION_USE_VOLUME_CONTENTS]      = { .authentication = AUTH_VOLUME_TOKEN, .needs_token = true },
        [ACTION_UPLOAD_BUILD_FILES]       = { .authentication = AUTH_UPLOAD_TOKEN, .needs_token = true },
};
/* clang-format on */

const ActionRule *action_rule(Action action) {
        return &rules[action];
}

int authorize(const Principal *principal, Action action, Fault *fault) {
        const ActionRule *rule = action_rule(action);

        if (action == ACTION_NONE)
                return fail(fault, FAULT_FORBIDDEN, "nobody may do this");
        if (rule->needs_token && !principal->token[0])
                return fail(fault, FAULT_UNAUTHORIZED, "this needs a token");
        if (rule->needs_admin && !principal->is_admin)
                return fail(fault, FAULT_FORBIDDEN, "this route needs an admin key");
        if (principal->is_bounded && rule->authentication == AUTH_KEY && !rule->allows_bounded)
                return refuse_past_bound(
                        fault, "own_sandboxes",
                        "a bounded key works on its own sandboxes, and may not read or change "
                        "what the whole organization shares");
        if (principal->keeps_ports_private && action == ACTION_PUBLISH_PORT)
                return bounds_refuse_public_port(fault);
        if (!rule->scopes || scopes_allow(&principal->scopes, rule->scopes))
                return 0;

        fault_set(fault, FAULT_FORBIDDEN, "this needs a key with the scope %s", rule->scopes);
        fault_add_detail(fault, "reason", "missing_scope");
        fault_add_detail(fault, "scope", rule->scopes);
        return FAULTED;
}

/* action.h: everything that a caller can ask for, and the one function that decides whether they may.
 *
 * Every route and every MCP tool names an action, and so does each check that a handler makes on its own.
 * An action says nothing about objects: the service layer keeps a caller inside their organization by
 * scoping each query to it. */
#pragma once

#include "lib/service/access/principal.h"

typedef enum Action : uint8_t {
        ACTION_NONE, /* Refused to everyone, so that an action which was left out opens nothing. */

        ACTION_PUBLIC,

        /* Any key may do these. */
        ACTION_READ_BASICS, /* The key itself, limits, profiles, operations, the node's status and the API. */
        ACTION_CHANGE_OWN_PASSWORD,
        ACTION_SIGN_OUT,
        ACTION_MINT_KEYS, /* Includes changing the bounds of the keys that it has minted. */
        ACTION_REVOKE_MINTED_KEYS,

        ACTION_READ_SANDBOXES,
        ACTION_CHANGE_SANDBOXES, /* Their lifecycle, resources, policies and checkpoints. */
        ACTION_ROTATE_SANDBOX_TOKENS,
        ACTION_SAVE_SANDBOX_AS_TEMPLATE,
        ACTION_CHOOSE_NODE,

        ACTION_USE_GUEST, /* Commands, files, sessions and private ports, and tokens for those. */
        ACTION_CLOSE_GUEST_ACCESS,
        ACTION_PUBLISH_PORT,

        ACTION_READ_TEMPLATES,
        ACTION_CHANGE_TEMPLATES, /* Includes builds, and tokens for their uploads. */

        ACTION_READ_VOLUMES,
        ACTION_CHANGE_VOLUMES, /* Includes tokens for their contents. */
        ACTION_ROTATE_VOLUME_TOKENS,

        ACTION_READ_SECRETS,
        ACTION_CHANGE_SECRETS,
        ACTION_BIND_SECRETS, /* To have a network policy add hosts to those that a secret may be sent to. */

        ACTION_READ_EVENTS,
        ACTION_READ_USAGE,
        ACTION_READ_WEBHOOKS,
        ACTION_CHANGE_WEBHOOKS,

        ACTION_SEE_NODE_DETAILS, /* The operator's part of the node's status. */
        ACTION_READ_METRICS,
        ACTION_ADMIN_READ,
        ACTION_ADMIN_READ_SECRETS,
        ACTION_ADMIN_CHANGE,

        /* These take a token, which opens one object. */
        ACTION_USE_SESSION,
        ACTION_ATTACH_TO_SESSION,
        ACTION_USE_ENVD,
        ACTION_CHECK_ENVD_HEALTH,
        ACTION_USE_VOLUME_CONTENTS,
        ACTION_UPLOAD_BUILD_FILES,

        ACTION_COUNT,
} Action;

/* How the callers of an action prove who they are. */
typedef enum Authentication {
        AUTH_KEY, /* An API key, or the token of a sign-in, which is stored as one. */
        AUTH_NONE,
        AUTH_SESSION_TOKEN,
        AUTH_SANDBOX_TOKEN, /* A sandbox's access token, or a signature that was made with it. */
        AUTH_VOLUME_TOKEN,
        AUTH_UPLOAD_TOKEN,
        AUTH_COUNT,
} Authentication;

typedef struct ActionRule {
        Authentication authentication;
        const char *scopes; /* A key needs all of these, which are separated by spaces. NULL for none. */
        bool needs_admin;
        bool needs_token;
        /* A bounded key may do only what says so here. The service layer must then keep the action to what
         * that key owns or may use. */
        bool allows_bounded;
        bool is_audited;
        bool revokes_access; /* It goes on working when the organization is over its rate of requests. */
} ActionRule;

const ActionRule *action_rule(Action action);

/* Returns 0, or fails with a fault that says what the principal lacks. */
int authorize(const Principal *principal, Action action, Fault *fault);

/* The same, for a caller that goes on either way. */
static inline bool is_authorized(const Principal *principal, Action action) {
        return authorize(principal, action, &(Fault) {}) >= 0;
}

/* tokens.h: the tokens that stand in for a key on one sandbox, port, volume or upload.
 *
 * A token belongs to the key that obtained it. It needs that key's scope, and ends when the key is revoked or
 * expires, so two keys that ask about the same sandbox get different tokens. One key gets the same token each
 * time, because the E2B SDKs keep theirs across a pause. The database holds a token's hash, to find it by,
 * and the token sealed with a key that space-egress derives, so a dump opens nothing.
 *
 * The attach tokens of sessions follow the same rules, and are in session.h. */
#pragma once

#include "lib/service/service.h"

#define TOKEN_PREFIX "spt_"

typedef enum TokenKind {
        TOKEN_ACCESS,  /* A sandbox's commands and files through the E2B API, and its private ports. */
        TOKEN_TRAFFIC, /* A sandbox's private ports. */
        TOKEN_PORT,    /* The same, obtained by opening one of them. It ends when that port is closed. */
        TOKEN_VOLUME,  /* A volume's contents. */
        TOKEN_UPLOAD,  /* The URL to which an E2B build uploads its files. */
} TokenKind;

typedef struct TokenText {
        char text[128]; /* Has room for the key wrap's padding. */
} TokenText;

/* Whether the text is a token of any kind, live or not. True too if the database does not answer. */
bool token_may_exist(Service *service, const char *token);

/* Sets "token" in each object of the array to the caller's token for the sandbox, volume or blob in its "id",
 * and for TOKEN_PORT its "port". The token is null if the caller lacks the scope for what it would open. */
int tokens_issue(Caller *caller, TokenKind kind, const json_t *rows);
/* The same for one object. */
int token_issue(Caller *caller, TokenKind kind, json_t *row);

/* For a statement that makes a subject and issues its token at once. The first gives an element of
 * issue_tokens()'s array that lacks its "id", or NULL where token_issue() would give null. The second opens
 * the result. */
int token_offer(Caller *caller, TokenKind kind, json_t **ret);
int token_unseal(Caller *caller, const char *sealed, json_t **ret);

/* Returns 1 and the row of a live token of that kind, or 0. The token and the subject may be NULL. */
int token_find(Service *service, TokenKind kind, const char *token, const char *subject, json_t **row);

/* The same for an access token that the caller has not sent, but has made a signature with. Without a sandbox
 * it tries the tokens of the newest few hundred sandboxes, or with tries_all of every one. */
int token_find_signer(Caller *caller, const char *sandbox, bool tries_all,
                      bool (*has_signed)(const char *token, const void *userdata), const void *userdata,
                      json_t **row);

/* Makes the caller the holder of the token in that row. */
int token_admit(Caller *caller, const json_t *row);

/* A pass lends a token for one purpose and a short time. It is stored nowhere, ends with its token, and does
 * not show that token to its holder. */
typedef struct Pass {
        char text[2 * sizeof(TokenText) + 1];
} Pass;

/* The purpose is one short word. */
int pass_make(Caller *caller, const char *token, const char *purpose, usec_t lifetime, Pass *ret);
/* Returns 1 and the token, or 0 if the pass is false, for another purpose, or too old. */
int pass_open(Caller *caller, const char *given, size_t length, const char *purpose, TokenText *ret);

/* These end the tokens of every key, and with them the streams that they have opened. */
int sandbox_rotate_tokens(Caller *caller, const Uuid *sandbox);
int volume_rotate_tokens(Caller *caller, const Uuid *volume);

/* Starts a task that seals the tokens which an older release has stored in the clear. */
void tokens_seal_inherited(Service *service);

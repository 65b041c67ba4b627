/* api.h: calls to the management API, with retries. Every function reports its own failures. */
#pragma once

#include "lib/base/json.h"
#include "spacectl/client/transfer.h"

#define DEFAULT_API_URL "http://127.0.0.1:8080"
#define NODE_PATH "/admin/api/v1/node"
#define RACK_PATH "/admin/api/v1/rack"

typedef struct Api {
        Origin management, data_plane;
        const char *token;
        /* The node has answered before, so a refused connection is a restart and not a wrong URL. */
        bool seen;
} Api;

int api_init(Api *api, bool needs_key);
void api_done(Api *api);
/* Checks the token's form, and borrows it. */
int api_use_token(Api *api, const char *token);

/* ret may be NULL. */
int api_get(Api *api, const char *path, json_t **ret);
/* For routes that take an Idempotency-Key. Every attempt carries the same one. */
int api_change(Api *api, const char *method, const char *path, const json_t *body, json_t **ret);
/* For routes that take none: retried only when the request cannot have had an effect. */
int api_change_once(Api *api, const char *method, const char *path, const json_t *body, json_t **ret);

/* For a POST that only looks at a guest's path. -ENOENT, with nothing reported, if the path leads nowhere. */
int api_look_up(Api *api, const char *path, const json_t *body, json_t **ret);

/* One attempt, which reports nothing: for a node that may be rebooting. NULL unless it succeeds. */
json_t *api_peek(Api *api, const char *path);

/* One attempt that sends a descriptor's contents as the body. The request needs no origin. */
int api_send(Api *api, Request request, int fd, void (*show)(int64_t sent, int64_t total), json_t **ret);
/* The same for a job's file, which says how far it has got in a log too. */
int api_upload(Api *api, Request request, const char *file, json_t **ret);

/* Waits for the operation of a 202 answer, and fails unless it succeeds. ret gets its record.
 * Returns -EINTR, with nothing reported, while a signal waits to be taken. */
int api_await(Api *api, const json_t *handle, json_t **ret);
/* The same under another prefix of the API, such as the admin's. */
int api_await_below(Api *api, const char *prefix, const json_t *handle, json_t **ret);

typedef struct Collection {
        const char *path, *id_prefix, *noun, *list_command;
        const char *name_key; /* NULL for "name". */
} Collection;

/* An array of the items on all pages. */
int api_list(Api *api, const Collection *collection, json_t **ret);

/* Safe to put in a path or a header. */
typedef struct Id {
        char text[129];
} Id;

int id_from_field(const json_t *object, const char *key, Id *ret);

/* For a name that is to go in a path. */
int id_from_name(const char *name, const char *noun, Id *ret);

/* Takes an ID, or a name that exactly one item has. */
int api_resolve(Api *api, const Collection *collection, const char *name, Id *ret);

/* helper.h: calls that a child of the agent serves. They touch what users control, and so may block for ever.
 * The child takes the connection with it, and runs among the users' processes, frozen and limited as they
 * are. */
#pragma once

#include <limits.h>

#include "agent/server.h"

typedef struct Helper {
        int fd;   /* Blocking. */
        int kept; /* The one more descriptor. */
        const json_t *request;
        char home[PATH_MAX];
        char path[2 * PATH_MAX]; /* The request's, made absolute. */

        Buffer input;
        size_t consumed;
        int64_t seq;
        json_t *batch;
        size_t batch_size;
} Helper;

/* Returns the call's last reply, or NULL if it has none. */
typedef json_t *(*HelperWork)(Helper *helper);

/* Forks, and returns the child's PID. The child has the connection and, unless it is negative, one more
 * descriptor. */
int helper_start(Connection *connection, const json_t *request, uint64_t group, int keep, HelperWork work);

/* For the child. A relative path, or one under "~", starts at the user's home. */
void helper_resolve(const Helper *helper, const char *path, char out[2 * PATH_MAX]);
json_t *helper_failure(int error, const char *doing, const char *path);

json_t *unknown_user(const char *name);

/* Consumes the message. */
int helper_send(Helper *helper, json_t *message);
ssize_t helper_send_data(void *userdata, const void *data, size_t size);
/* Returns the size of the next piece, 0 after the last, or -errno if the host has gone before that. */
ssize_t helper_receive_data(void *userdata, const void **ret_data);

/* Items go out in batches. Consumes the item. */
int helper_add_item(Helper *helper, json_t *item);
int helper_flush_items(Helper *helper);

/* A name may be any bytes, and JSON only UTF-8. */
json_t *name_to_json(const char *name);

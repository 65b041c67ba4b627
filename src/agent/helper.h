/* helper.h: a helper is a child of the agent that serves one call, or the calls on files that come one after
 * another on one connection.
 *
 * Calls that touch what users control may block for ever, for example on a FIFO or a frozen file system. So
 * the agent forks, and the child takes the connection with it and uses plain blocking code. It runs in the
 * users' cgroup, and so is frozen and limited as their processes are. */
#pragma once

#include <limits.h>

#include "agent/server.h"

typedef struct Helper {
        int fd;       /* The connection to the host, which blocks. */
        int extra_fd; /* The other descriptor that helper_start() was given, if any. */
        const json_t *request;
        char home[PATH_MAX];
        char path[2 * PATH_MAX]; /* The request's path, made absolute. */

        Buffer input;
        size_t consumed;
        int64_t seq;
        json_t *batch;
        size_t batch_size;

        bool is_kept;      /* It will take another call, if this one ends cleanly. */
        bool has_answered; /* It has sent a frame of this call. */
        bool is_ready;     /* It has sent all of the call's answer, which says that it takes another. */
} Helper;

/* Returns the call's last reply, or NULL if it has none. */
typedef json_t *(*HelperWork)(Helper *helper);

/* Forks, and returns the child's PID. The child gets the connection and, unless it is negative, the
 * descriptor `keep`. */
int helper_start(Connection *connection, const json_t *request, uint64_t group, int keep, HelperWork work);

/* Makes a path absolute and removes its "." and "..". A relative path, or one under "~", starts at the user's
 * home. */
void helper_resolve(const Helper *helper, const char *path, char out[2 * PATH_MAX]);
json_t *helper_failure(int error, const char *doing, const char *path);

json_t *unknown_user(const char *name);

/* Consumes the message. */
int helper_send(Helper *helper, json_t *message);
/* For a last reply that raw bytes follow. Whoever cannot send them all must clear is_ready. */
int helper_send_size(Helper *helper, int64_t size);
ssize_t helper_send_data(void *userdata, const void *data, size_t size);
/* Returns the size of the next piece, 0 after the last, or -errno if the host has gone before that. */
ssize_t helper_receive_data(void *userdata, const void **ret_data);

/* Adds an item to a list that is sent in batches. Consumes the item. */
int helper_add_item(Helper *helper, json_t *item);
int helper_flush_items(Helper *helper);

/* A file's name may be any bytes, but JSON takes only UTF-8, so other bytes are replaced. */
json_t *name_to_json(const char *name);

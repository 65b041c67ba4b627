/* offload.h: takes work on large documents off the event loop, where it would hold up every other task.
 *
 * Small work is done at once. For large work the task parks while a thread does it, and the parties (see
 * task.h) take turns at those threads. So no other task may change what these functions are given, and the
 * caller must expect to park. Outside a task everything is done at once. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/encoding.h"
#include "lib/base/json.h"

/* Parsing or writing this much JSON takes a few time slices, and about four times as long as starting a
 * thread. */
#define OFFLOAD_SIZE (32 * KIB)

/* Whether the value takes about as long to go through as text of that size. The answer itself is quick. */
bool json_is_large(const json_t *value);

/* Returns what the function returns. It must call nothing that parks, logs or counts a metric. */
int offload_if(bool is_large, int (*function)(void *userdata), void *userdata);

/* The same for a function that makes one document from another. */
json_t *offload_transform(json_t *(*transform)(const json_t *value), const json_t *value);

/* These do what their namesakes in lib/base do. */
int offload_buffer_append_json(Buffer *buffer, const json_t *value);
int offload_sha256_of_json(const json_t *value, Digest *ret);
int offload_base64_decode(const char *text, size_t length, Buffer *out);

/* Gives up a reference. It never parks: a large value is freed a little later. */
void offload_json_decref(json_t *value);
DEFINE_CLEANUP(json_t *, offload_json_decref)
#define auto_large_json auto_cleanup(offload_json_decrefp)

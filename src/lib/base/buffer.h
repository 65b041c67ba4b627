/* buffer.h: a growing queue of bytes. Zero-initialised, it is empty. Callers bound its size. */
#pragma once

#include <sys/types.h>

#include "lib/base/cleanup.h"
#include "lib/base/macro.h"

typedef struct Buffer {
        char *memory;
        size_t start, size, capacity;
} Buffer;

void buffer_done(Buffer *buffer);
#define auto_buffer auto_cleanup(buffer_done)

static inline const char *buffer_data(const Buffer *buffer) {
        return buffer->memory ? buffer->memory + buffer->start : "";
}

/* Returns room for that many bytes after the contents, or NULL. Add what you used to size. */
char *buffer_reserve(Buffer *buffer, size_t room);

int buffer_append(Buffer *buffer, const void *data, size_t size);
int buffer_append_text(Buffer *buffer, const char *text);
int buffer_printf(Buffer *buffer, const char *format, ...) printf_like(2, 3); /* Leaves a NUL after it. */
/* Decodes lower-case hex from a trusted source. */
int buffer_append_hex(Buffer *buffer, const char *hex);
int buffer_append_json(Buffer *buffer, const json_t *value);
void buffer_consume(Buffer *buffer, size_t size);

/* One read() of at most max bytes. Returns the count, 0 at the end, or -errno. */
ssize_t buffer_read(Buffer *buffer, int fd, size_t max);

/* Sends until the buffer is empty (0) or the socket is full (-EAGAIN). */
int buffer_send(Buffer *buffer, int fd);

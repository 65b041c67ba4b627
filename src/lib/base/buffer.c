/* buffer.c: a queue of bytes that is consumed at the front and grows at the back. */
#include "lib/base/buffer.h"

#include <stdarg.h>
#include <sys/socket.h>

void buffer_done(Buffer *buffer) {
        free(buffer->memory);
        *buffer = (Buffer) {};
}

char *buffer_reserve(Buffer *buffer, size_t room) {
        if (room > SIZE_MAX / 4 - buffer->size)
                return NULL;

        if (buffer->start > 0 && buffer->start + buffer->size + room > buffer->capacity) {
                memmove(buffer->memory, buffer_data(buffer), buffer->size);
                buffer->start = 0;
        }
        if (!buffer->memory || buffer->size + room > buffer->capacity) {
                size_t capacity = MAX(MAX(buffer->size + room, 2 * buffer->capacity), 256);
                char *memory = realloc(buffer->memory, capacity);
                if (!memory)
                        return NULL;
                buffer->memory = memory;
                buffer->capacity = capacity;
        }
        return buffer->memory + buffer->start + buffer->size;
}

int buffer_append(Buffer *buffer, const void *data, size_t size) {
        char *room = buffer_reserve(buffer, size);
        if (!room)
                return -ENOMEM;

        memcpy(room, data, size);
        buffer->size += size;
        return 0;
}

int buffer_append_text(Buffer *buffer, const char *text) {
        return buffer_append(buffer, text, strlen(text));
}

int buffer_append_hex(Buffer *buffer, const char *hex) {
        size_t size = strlen(hex) / 2;
        char *room = buffer_reserve(buffer, size);

        if (!room)
                return -ENOMEM;

        for (size_t i = 0; i < 2 * size; i++)
                room[i / 2] = (char) ((i % 2 ? room[i / 2] << 4 : 0) |
                                      (hex[i] <= '9' ? hex[i] - '0' : hex[i] - 'a' + 10));
        buffer->size += size;
        return 0;
}

static int append_piece(const char *data, size_t size, void *buffer) {
        return buffer_append(buffer, data, size) < 0 ? -1 : 0;
}

int buffer_printf(Buffer *buffer, const char *format, ...) {
        auto_free char *text = NULL;
        va_list arguments;

        va_start(arguments, format);
        int length = vasprintf(&text, format, arguments);
        va_end(arguments);
        if (length < 0 || buffer_append(buffer, text, (size_t) length + 1) < 0)
                return -ENOMEM;

        buffer->size--;
        return 0;
}

int buffer_append_json(Buffer *buffer, const json_t *value) {
        size_t size = buffer->size;

        if (json_dump_callback(value, append_piece, buffer, JSON_COMPACT | JSON_ENCODE_ANY) < 0) {
                buffer->size = size;
                return -ENOMEM;
        }
        return 0;
}

void buffer_consume(Buffer *buffer, size_t size) {
        size = MIN(size, buffer->size);
        buffer->size -= size;
        buffer->start = buffer->size > 0 ? buffer->start + size : 0;
}

ssize_t buffer_read(Buffer *buffer, int fd, size_t max) {
        char *room = buffer_reserve(buffer, max);
        if (!room)
                return -ENOMEM;

        ssize_t count = read(fd, room, max);
        if (count < 0)
                return negative_errno();

        buffer->size += (size_t) count;
        return count;
}

int buffer_send(Buffer *buffer, int fd) {
        while (buffer->size > 0) {
                ssize_t count = send(fd, buffer_data(buffer), buffer->size, MSG_NOSIGNAL | MSG_DONTWAIT);
                if (count < 0)
                        return negative_errno();
                buffer_consume(buffer, (size_t) count);
        }
        return 0;
}

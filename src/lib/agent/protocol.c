/* protocol.c: the frames of protocol.h. Every byte from a guest passes through frame_parse(). */
#include "lib/agent/protocol.h"

#include <endian.h>

#include "lib/base/json.h"

int frame_parse(const Buffer *buffer, size_t max_json, Frame *ret) {
        if (buffer->size < FRAME_HEADER_SIZE)
                return 0;

        const char *bytes = buffer_data(buffer);
        uint8_t type = (uint8_t) bytes[0];
        uint32_t length;
        uint64_t seq = 0;
        memcpy(&length, bytes + 1, sizeof(length));
        length = be32toh(length);

        bool is_output = type == FRAME_STDOUT || type == FRAME_STDERR;
        size_t skip = is_output ? sizeof(seq) : 0;
        if ((!is_output && type != FRAME_JSON) || length <= skip ||
            length - skip > (is_output ? FRAME_OUTPUT_MAX : max_json))
                return -EBADMSG;
        if (buffer->size - FRAME_HEADER_SIZE < length)
                return 0;

        memcpy(&seq, bytes + FRAME_HEADER_SIZE, skip);
        seq = be64toh(seq);
        if (is_output && (seq == 0 || seq > FRAME_SEQ_MAX))
                return -EBADMSG;

        *ret = (Frame) {
                .type = type,
                .seq = (int64_t) seq,
                .data = bytes + FRAME_HEADER_SIZE + skip,
                .size = length - skip,
                .wire_size = FRAME_HEADER_SIZE + (size_t) length,
        };
        return 1;
}

json_t *frame_to_json(const Frame *frame) {
        if (frame->type != FRAME_JSON)
                return NULL;

        auto_json json_t *message = json_load_untrusted(frame->data, frame->size, FRAME_VALUES_MAX);
        return json_is_object(message) ? TAKE_PTR(message) : NULL;
}

static int append_frame(Buffer *buffer, FrameType type, const void *prefix, size_t prefix_size,
                        const void *data, size_t size) {
        char *room = buffer_reserve(buffer, FRAME_HEADER_SIZE + prefix_size + size);
        if (!room)
                return -ENOMEM;

        uint32_t length = htobe32((uint32_t) (prefix_size + size));
        room[0] = (char) type;
        memcpy(room + 1, &length, sizeof(length));
        memcpy(room + FRAME_HEADER_SIZE, prefix, prefix_size);
        memcpy(room + FRAME_HEADER_SIZE + prefix_size, data, size);
        buffer->size += FRAME_HEADER_SIZE + prefix_size + size;
        return 0;
}

int frame_append_json(Buffer *buffer, const json_t *message) {
        auto_free char *text = json_dumps(message, JSON_COMPACT);
        return text ? append_frame(buffer, FRAME_JSON, "", 0, text, strlen(text)) : -ENOMEM;
}

int frame_append_output(Buffer *buffer, FrameType type, int64_t seq, const void *data, size_t size) {
        uint64_t prefix = htobe64((uint64_t) seq);
        return append_frame(buffer, type, &prefix, sizeof(prefix), data, size);
}

bool is_file_call(const char *call, const json_t *arguments) {
        return STR_IN_SET(call, "read", "write", "stat", "list_directory", "mkdir", "remove", "rename",
                          "change") &&
               field_text(arguments, "path") && !field(arguments, "volume");
}

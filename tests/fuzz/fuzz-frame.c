/* fuzz-frame.c: bytes from a guest's agent. */
#include "fuzz.h"
#include "lib/agent/protocol.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_buffer Buffer input = {};
        Frame frame;

        require(buffer_append(&input, data, size) >= 0);
        while (frame_parse(&input, FRAME_REPLY_MAX, &frame) > 0) {
                require(frame.size > 0 && frame.wire_size <= input.size);
                require(frame.data + frame.size == buffer_data(&input) + frame.wire_size);
                json_decref(frame_to_json(&frame));
                buffer_consume(&input, frame.wire_size);
        }
        return 0;
}

/* tunnel.c: the pump for flows that are not read as HTTP, and the masking of WebSocket frames (RFC 6455). */
#include "gateway/tcp/tunnel.h"

#define GREETING_KEPT (4 * KIB)

#define FRAME_FINAL 0x80
#define FRAME_RESERVED 0x70
#define FRAME_CONTROL 0x08
#define FRAME_OPCODE 0x0f
#define FRAME_KEYED 0x80
#define LENGTH_16 126
#define LENGTH_64 127

static int put_frame(uint8_t first, const Buffer *payload, Buffer *out) {
        size_t extra = payload->size < LENGTH_16 ? 0 : payload->size <= UINT16_MAX ? 2 : 8;
        uint8_t header[10] = { first, extra == 0   ? (uint8_t) payload->size
                                      : extra == 2 ? LENGTH_16
                                                   : LENGTH_64 };

        for (size_t i = 0; i < extra; i++)
                header[1 + extra - i] = (uint8_t) (payload->size >> (8 * i));

        int r = buffer_append(out, header, 2 + extra);
        return r < 0 ? r : buffer_append(out, buffer_data(payload), payload->size);
}

static int pass_payload(WebSocket *socket, Buffer *out) {
        size_t size = MIN(socket->payload_left, socket->input.size);
        bool ends = socket->is_final && size == socket->payload_left;
        auto_buffer Buffer masked = {};

        int r = mask_feed(socket->mask, buffer_data(&socket->input), size, ends, &masked);
        buffer_consume(&socket->input, size);
        socket->payload_left -= size;
        if (r < 0 || (masked.size == 0 && !ends))
                return r;

        r = put_frame(socket->opcode | (ends ? FRAME_FINAL : 0), &masked, out);
        socket->opcode = 0;
        return r;
}

/* Returns 1 if it took a header, or 0 if more must come. */
static int take_header(WebSocket *socket, Buffer *out) {
        const uint8_t *data = (const uint8_t *) buffer_data(&socket->input);
        if (socket->input.size < 2)
                return 0;

        uint8_t first = data[0];
        uint64_t length = data[1];
        size_t size = length == LENGTH_16 ? 4 : length == LENGTH_64 ? 10 : 2;
        if ((first & FRAME_RESERVED) || (length & FRAME_KEYED) || ((first & FRAME_CONTROL) && size > 2))
                return -EPROTO;
        if (socket->input.size < size + (first & FRAME_CONTROL ? length : 0))
                return 0;

        if (first & FRAME_CONTROL) {
                mask_text(socket->mask->needles, socket->input.memory + socket->input.start + size, length);
                int r = buffer_append(out, data, size + length);
                buffer_consume(&socket->input, size + length);
                return r < 0 ? r : 1;
        }

        for (size_t i = 2; i < size; i++)
                length = (i == 2 ? 0 : length << 8) | data[i];
        if (first & FRAME_OPCODE)
                socket->opcode = first & FRAME_OPCODE;
        socket->is_final = first & FRAME_FINAL;
        socket->payload_left = length;
        buffer_consume(&socket->input, size);

        int r = pass_payload(socket, out);
        return r < 0 ? r : 1;
}

int websocket_feed(WebSocket *socket, const char *data, size_t size, Buffer *out) {
        int r = buffer_append(&socket->input, data, size);

        while (r >= 0 && socket->input.size > 0) {
                bool is_in_payload = socket->payload_left > 0;

                r = is_in_payload ? pass_payload(socket, out) : take_header(socket, out);
                if (r == 0 && !is_in_payload)
                        break;
        }
        return MIN(r, 0);
}

static int carry(Stream *from, Stream *to, WebSocket *socket) {
        char piece[4 * STREAM_PIECE];

        while (!to->ends && !stream_is_congested(to)) {
                auto_buffer Buffer masked = {};

                ssize_t count = stream_read(from, piece, sizeof(piece));
                if (count < 0)
                        return count == -EAGAIN ? 0 : (int) count;
                if (count == 0) {
                        stream_end(to, !from->at_eof);
                        return 0;
                }

                /* The receiver has stopped reading, but what it sent before that must still be passed on. */
                if (to->is_broken)
                        return from->ends ? -EPIPE : 0;

                Flow *flow = from->flow;
                if (from == &flow->guest && flow->keeps_greeting && flow->greeting.size < GREETING_KEPT)
                        (void) buffer_append(&flow->greeting, piece,
                                             MIN((size_t) count, GREETING_KEPT - flow->greeting.size));

                int r = socket ? websocket_feed(socket, piece, (size_t) count, &masked) : 0;
                if (r >= 0)
                        r = socket ? stream_write(to, buffer_data(&masked), masked.size)
                                   : stream_write(to, piece, (size_t) count);
                if (r < 0)
                        return r;
        }
        return 0;
}

int tunnel_pump(Flow *flow, void *userdata) {
        int r = carry(&flow->server, &flow->guest, userdata);
        if (r >= 0)
                r = carry(&flow->guest, &flow->server, NULL);
        return r < 0 ? r : flow->guest.ends && flow->server.ends ? PUMP_DONE : PUMP_IDLE;
}

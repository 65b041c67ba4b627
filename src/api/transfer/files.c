/* files.c: relays downloads and uploads between HTTP and a channel, at the pace of the slower side. */
#include "api/transfer/files.h"

#include <inttypes.h>

#define ZLIB_CONST
#include <zlib.h>

#include "api/router/request.h"
#include "lib/http/download.h"

#define PIECE_SIZE (256 * KIB)
#define READER_TIMEOUT (10 * MINUTE)

int files_call(Caller *caller, const Uuid *sandbox, const char *name, json_t *arguments, json_t **ret) {
        auto_channel Channel channel = CHANNEL_INIT;

        int r = channel_open(&channel, caller, sandbox, name, arguments);
        if (r >= 0 && ret)
                *ret = TAKE_PTR(channel.call.reply);
        return r;
}

static int await_reader(Channel *channel, HttpRequest *http) {
        usec_t deadline = after(READER_TIMEOUT);
        int r;

        while ((r = http_stream_drain(http, MIN(deadline, channel->lease.renew_at))) == -ETIMEDOUT &&
               monotonic() < deadline)
                (void) channel_check(channel);
        return r;
}

static int relay_exactly(Channel *channel, HttpRequest *http, int64_t left) {
        for (usec_t deadline = channel_deadline(channel); left > 0;) {
                ssize_t count =
                        channel_read(channel, http_stream_buffer(http), MIN((size_t) left, PIECE_SIZE));
                int r = count == -EAGAIN ? channel_wait(channel, EPOLLIN, deadline)
                        : count > 0      ? 0
                                         : -ECONNRESET;

                if (count > 0) {
                        left -= count;
                        r = await_reader(channel, http);
                        deadline = channel_deadline(channel);
                }
                if (r < 0 && left > 0)
                        return r;
        }
        return 0;
}

static int relay_frames(Channel *channel, HttpRequest *http) {
        for (;;) {
                Frame frame;

                int r = channel_next(channel, &frame);
                if (r < 0 || frame.type == FRAME_JSON)
                        return r;

                r = buffer_append(http_stream_buffer(http), frame.data, frame.size);
                if (r >= 0)
                        r = await_reader(channel, http);
                if (r < 0)
                        return r;
        }
}

/* From here on, a failure can only cut the answer short. */
static void relay(Channel *channel, HttpRequest *http, unsigned status, const char *type) {
        int64_t size = field_int_or(channel->call.reply, "size", -1);

        /* A signed URL can be opened in a browser, and a guest's file must not act as a page of this origin.
         */
        http_add_header(http, "Content-Type", type);
        http_add_header(http, "X-Content-Type-Options", "nosniff");
        http_add_header(http, "Content-Security-Policy", "sandbox");
        http_stream_begin_sized(http, status, size);
        if ((size < 0 ? relay_frames(channel, http) : relay_exactly(channel, http, size)) < 0)
                http_stream_abort(http);
}

int files_download(Caller *caller, const Uuid *sandbox, const char *name, json_t *arguments,
                   HttpRequest *http, const char *type) {
        auto_channel Channel channel = CHANNEL_INIT;

        int r = channel_open(&channel, caller, sandbox, name, arguments);
        if (r >= 0)
                relay(&channel, http, 200, type);
        return r;
}

/* The size of the regular file that the arguments lead to, or 0. */
static int measure(Caller *caller, const Uuid *sandbox, json_t *arguments, int64_t *ret) {
        auto_json json_t *reply = NULL;

        int r = files_call(caller, sandbox, "stat", json_incref(arguments), &reply);
        auto_json json_t *target = json_pick(field(field(reply, "entry"), "resolved"), "path");
        if (field(target, "path")) {
                json_decref(TAKE_PTR(reply));
                r = files_call(caller, sandbox, "stat", json_merge(json_copy(arguments), TAKE_PTR(target)),
                               &reply);
        }

        const json_t *entry = field(reply, "entry");
        *ret = field_is(entry, "type", "file") ? MAX(field_int(entry, "size"), 0) : 0;
        return r;
}

/* Returns 1 if it has opened the channel on the part that was asked for, and 0 if the whole file will do. */
static int open_range(Channel *channel, Caller *caller, const Uuid *sandbox, json_t *arguments,
                      HttpRequest *http) {
        const char *header = http_header(http, "range");
        ByteRange range;
        int64_t size;

        /* A download has no validator, so an If-Range can match none. */
        if (!header || http_header(http, "if-range"))
                return 0;

        /* The files of /proc have contents, and a size of 0. */
        int r = measure(caller, sandbox, arguments, &size);
        if (r < 0 || size == 0)
                return r;

        r = byte_range_parse(header, size, &range);
        if (r < 0) {
                http_add_header(http, "Content-Range", FORMAT("bytes */%" PRId64, size));
                return fail(&caller->fault, FAULT_RANGE, "the range lies past the file's %" PRId64 " bytes",
                            size);
        }
        if (r == 0)
                return 0;

        r = channel_open(
                channel, caller, sandbox, "read",
                json_merge(json_copy(arguments), json_pack("{sI sI}", "offset", (json_int_t) range.offset,
                                                           "length", (json_int_t) range.length)));
        if (r < 0)
                return r;

        /* The file has shrunk meanwhile, or it is one of /sys, whose size means nothing. */
        if (field_int(channel->call.reply, "size") != range.length) {
                channel_done(channel);
                return 0;
        }

        http_add_header(http, "Content-Range",
                        FORMAT("bytes %" PRId64 "-%" PRId64 "/%" PRId64, range.offset,
                               range.offset + range.length - 1, size));
        return 1;
}

int files_serve(Caller *caller, const Uuid *sandbox, json_t *arguments, HttpRequest *http) {
        auto_json json_t *owned = arguments;
        auto_channel Channel channel = CHANNEL_INIT;
        auto_buffer Buffer disposition = {};

        int r = owned ? disposition_format(entry_name(owned), &disposition) : -ENOMEM;
        if (r >= 0)
                r = open_range(&channel, caller, sandbox, owned, http);

        bool is_part = r > 0;
        if (r == 0)
                r = channel_open(&channel, caller, sandbox, "read", json_incref(owned));
        if (r < 0)
                return r;

        http_add_header(http, "Accept-Ranges", "bytes");
        http_add_header(http, "Content-Disposition", buffer_data(&disposition));
        relay(&channel, http, is_part ? 206 : 200, "application/octet-stream");
        return 0;
}

/* Returns 1 if the stream has ended with this piece. */
static int send_inflated(Channel *channel, z_stream *stream, const Buffer *piece) {
        auto_free char *block = malloc(FRAME_OUTPUT_MAX);
        int state = Z_OK, r = block ? 0 : -ENOMEM;

        stream->next_in = (const Bytef *) buffer_data(piece);
        stream->avail_in = (uInt) piece->size;
        while (r >= 0 && (stream->avail_in > 0 || (stream->avail_out == 0 && state != Z_STREAM_END))) {
                stream->next_out = (Bytef *) block;
                stream->avail_out = FRAME_OUTPUT_MAX;
                state = inflate(stream, Z_NO_FLUSH);
                if (state != Z_OK && state != Z_STREAM_END && state != Z_BUF_ERROR)
                        return fail(&channel->caller->fault, FAULT_INVALID, "the body is not valid gzip");

                /* A gzip file may have several members, one after another. */
                if (state == Z_STREAM_END)
                        (void) inflateReset(stream);
                r = channel_send_data(channel, block, FRAME_OUTPUT_MAX - stream->avail_out);
        }
        return r < 0 ? r : state == Z_STREAM_END;
}

int files_upload(Channel *channel, HttpRequest *http) {
        const char *encoding = http_header(http, "content-encoding");
        bool is_gzip = token_is_listed(encoding, "gzip");
        auto_cleanup(inflateEnd) z_stream stream = {};
        auto_buffer Buffer piece = {};
        int r, is_whole = !is_gzip;

        if (encoding && !is_gzip && !token_is_listed(encoding, "identity"))
                return fail(&channel->caller->fault, FAULT_MEDIA_TYPE, "the only Content-Encoding is gzip");
        if (is_gzip && inflateInit2(&stream, MAX_WBITS + 16) != Z_OK)
                return -ENOMEM;

        while ((r = request_read_piece(channel->caller, http, &piece)) > 0) {
                r = is_gzip ? is_whole = send_inflated(channel, &stream, &piece)
                            : channel_send_data(channel, buffer_data(&piece), piece.size);
                if (r < 0)
                        return r;
        }
        if (r >= 0 && !is_whole)
                return fail(&channel->caller->fault, FAULT_INVALID, "the body's gzip ends too soon");
        return r < 0 ? r : channel_finish(channel);
}

const char *entry_name(const json_t *entry) {
        const char *path = field_text_or(entry, "path", ""), *slash = strrchr(path, '/');

        return slash && slash[1] ? slash + 1 : path;
}

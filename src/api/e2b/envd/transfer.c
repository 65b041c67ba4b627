/* transfer.c: envd's /files, which moves the contents of files. */
#include <limits.h>

#include "api/e2b/envd/envd.h"
#include "api/e2b/handlers.h"
#include "api/e2b/target.h"
#include "api/transfer/files.h"
#include "lib/base/text.h"
#include "lib/http/header.h"

#define METADATA_HEADER "x-metadata-"
#define METADATA_SIZE_MAX (2 * KIB) /* It must fit a block of extended attributes. */
#define FILES_MAX 10000

typedef struct Upload {
        Call *call;
        json_t *metadata, *written;
        Channel channel;
} Upload;

static void upload_done(Upload *upload) {
        json_decref(upload->metadata);
        json_decref(upload->written);
        channel_done(&upload->channel);
}

int e2b_check_path(Call *call, const char *path) {
        auto_json json_t *text = path ? json_string(path) : NULL;

        if (!text || !path[0] || strlen(path) > PATH_MAX)
                return fail(&call->caller.fault, FAULT_INVALID,
                            "the request needs a path of 1 to %d bytes of UTF-8", PATH_MAX);
        return 0;
}

int e2b_download(Call *call) {
        const char *path = http_query(call->http, "path");

        int r = e2b_check_path(call, path);
        return r < 0 ? r
                     : files_serve(&call->caller, &call->sandbox,
                                   envd_file_arguments(call, path, json_object()), call->http);
}

static int take_metadata(Upload *upload) {
        size_t size = 0;

        for_each_item(line, http_header_lines(upload->call->http)) {
                char *name = FORMAT("%s", line_name(line));

                text_to_lower(name);
                const char *key = startswith(name, METADATA_HEADER);
                if (!key)
                        continue;

                size += strlen(name) + strlen(line_value(line));
                if (!text_is_made_of(key, LETTERS DIGITS "!#$%&'*+-.^_`|~", 1, 200) ||
                    size > METADATA_SIZE_MAX ||
                    json_object_set_new(upload->metadata, key, json_string(line_value(line))) < 0)
                        return fail(
                                &upload->call->caller.fault, FAULT_INVALID,
                                "a file's metadata must be UTF-8, with keys of at most 200 bytes and %zu in all",
                                METADATA_SIZE_MAX);
        }
        return 0;
}

/* The file is written in place, as envd does it: a watch then sees the events that its callers expect. */
static int begin_file(Upload *upload, const char *path) {
        Call *call = upload->call;

        if (json_array_size(upload->written) == FILES_MAX)
                return fail(&call->caller.fault, FAULT_INVALID, "one request can write %d files", FILES_MAX);

        int r = e2b_check_path(call, path);
        return r < 0 ? r
                     : channel_open(&upload->channel, &call->caller, &call->sandbox, "write",
                                    envd_file_arguments(call, path,
                                                        json_pack("{sb sb sO}", "parents", true, "in_place",
                                                                  true, "metadata", upload->metadata)));
}

/* The Python SDK 2.21.1 fails on a key that it does not know. It sends no metadata, so its files get no such
 * key here. */
static void note_file(Upload *upload) {
        const json_t *entry = field(upload->channel.call.reply, "entry");

        json_array_append_new(upload->written, json_pack("{ss ss ss so*}", "name", entry_name(entry), "type",
                                                         "file", "path", field_text_or(entry, "path", ""),
                                                         "metadata", e2b_render_metadata(entry)));
        channel_done(&upload->channel);
}

static int end_part(Upload *upload) {
        int r = channel_is_open(&upload->channel) ? channel_finish(&upload->channel) : 0;

        if (r >= 0 && channel_is_open(&upload->channel))
                note_file(upload);
        return r;
}

static int take_part(Upload *upload, const json_t *part) {
        const char *given = http_query(upload->call->http, "path");

        if (json_is_string(part))
                return channel_is_open(&upload->channel)
                               ? channel_send_data(&upload->channel, json_string_value(part),
                                                   json_string_length(part))
                               : 0;

        int r = end_part(upload);
        if (r < 0 || !field_is(part, "name", "file"))
                return r;
        if (given && json_array_size(upload->written) > 0)
                return fail(&upload->call->caller.fault, FAULT_INVALID,
                            "with a path in the query, the form must hold one file");

        auto_free char *name = strdup(field_text_or(part, "filename", ""));
        if (!name)
                return -ENOMEM;
        e2b_filename_unescape(name);
        return begin_file(upload, given ? given : name);
}

static int receive_form(Upload *upload) {
        Call *call = upload->call;
        auto_buffer Buffer piece = {};

        for (int more = 1; more > 0;) {
                auto_json json_t *parts = json_array();

                more = request_read_piece(&call->caller, call->http, &piece);
                int r = more < 0 ? more : http_parse_form(call->http, more > 0 ? &piece : NULL, parts);
                if (r == -EBADMSG)
                        return fail(&call->caller.fault, FAULT_INVALID,
                                    "the body is not a whole multipart form");
                for_each_item(part, parts)
                        r = r < 0 ? r : take_part(upload, part);
                if (r < 0)
                        return r;
        }
        return end_part(upload);
}

static int receive_raw(Upload *upload) {
        int r = begin_file(upload, http_query(upload->call->http, "path"));

        if (r >= 0)
                r = files_upload(&upload->channel, upload->call->http);
        if (r >= 0)
                note_file(upload);
        return r;
}

int e2b_upload(Call *call) {
        auto_cleanup(upload_done) Upload upload = { call, json_object(), json_array(), CHANNEL_INIT };

        int r = take_metadata(&upload);
        if (r >= 0)
                r = startswith(http_header(call->http, "content-type"), "multipart/") ? receive_form(&upload)
                                                                                      : receive_raw(&upload);
        return r < 0 ? r : e2b_reply(call, json_incref(upload.written));
}

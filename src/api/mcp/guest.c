/* guest.c: the tools for a guest's commands, files and ports. They keep no more of what a guest sends than a
 * model can use. */
#include <limits.h>

#include "api/mcp/tools.h"
#include "api/proxy/ports.h"
#include "api/transfer/files.h"
#include "lib/service/guest/command_stream.h"
#include "lib/service/guest/files.h"

#define ENTRIES_SHOWN_MAX 200
#define ENTRIES_READ_MAX 10000
#define HEAD_SIZE (4 * KIB)
#define TAIL_SIZE (12 * KIB)
#define READ_SIZE (32 * KIB)
#define TIMEOUT_SECONDS_DEFAULT 60
#define UTF8_CONTINUATIONS_MAX 3

/* The beginning and the end of a stream. */
typedef struct Excerpt {
        Buffer head, tail;
        int64_t left_out;
} Excerpt;

static void excerpt_done(Excerpt *excerpt) {
        buffer_done(&excerpt->head);
        buffer_done(&excerpt->tail);
}

static int excerpt_add(Excerpt *excerpt, const char *data, size_t size) {
        size_t first = MIN(size, HEAD_SIZE - excerpt->head.size);

        int r = buffer_append(&excerpt->head, data, first);
        if (r >= 0)
                r = buffer_append(&excerpt->tail, data + first, size - first);

        size_t excess = excerpt->tail.size - MIN(excerpt->tail.size, TAIL_SIZE);
        buffer_consume(&excerpt->tail, excess);
        excerpt->left_out += (int64_t) excess;
        return r;
}

static json_t *excerpt_finish(Excerpt *excerpt) {
        Buffer *text = &excerpt->head;

        if ((excerpt->left_out > 0 &&
             buffer_printf(text, "\n[%lld bytes left out]\n", (long long) excerpt->left_out) < 0) ||
            buffer_append(text, buffer_data(&excerpt->tail), excerpt->tail.size) < 0)
                return NULL;
        return json_text_lossy(buffer_data(text), text->size);
}

int tool_run_command(Call *call, const json_t *arguments, json_t **ret) {
        usec_t timeout = field_int_or(arguments, "timeout_seconds", TIMEOUT_SECONDS_DEFAULT) * SEC;
        auto_json json_t *start = json_pack("{s{s[sssO] sO* sI}}", "start", "command", "/bin/bash", "-l",
                                            "-c", field(arguments, "command"), "cwd", field(arguments, "cwd"),
                                            "timeout_usec", (json_int_t) timeout);
        auto_cleanup(command_stream_done) CommandStream command = COMMAND_STREAM_INIT;
        auto_cleanup(excerpt_done) Excerpt out = {}, err = {};
        Caller *caller = &call->caller;
        auto_waiter Waiter stream = {};
        CommandEvent event = {};

        int r = start ? stream_reserve(caller, organization_of(caller), &stream) : -ENOMEM;
        if (r >= 0)
                r = command_stream_open(&command, caller, &call->sandbox, start);

        /* The guest enforces the timeout, unless it is paused or hostile. */
        http_watch_client(call->http);
        for (usec_t deadline = after(timeout + caller->service->guest_timeout);
             r >= 0 && event.type != COMMAND_EXITED;) {
                if (monotonic() >= deadline || http_client_gone(call->http))
                        return fail(&caller->fault, FAULT_UNAVAILABLE,
                                    "the command's end was not seen; the sandbox may have been paused");

                r = command_stream_next(&command, true, deadline, &event);
                if (r >= 0 && event.type == COMMAND_OUTPUT)
                        r = excerpt_add(event.output.type == FRAME_STDERR ? &err : &out, event.output.data,
                                        event.output.size);
        }
        if (r < 0)
                return r;

        *ret = json_pack("{si ss so so sb}", "exit_code", event.exit_code, "status", event.status, "stdout",
                         excerpt_finish(&out), "stderr", excerpt_finish(&err), "truncated",
                         event.truncated || out.left_out > 0 || err.left_out > 0);
        return 0;
}

int tool_read_file(Call *call, const json_t *arguments, json_t **ret) {
        int64_t offset = field_int(arguments, "offset");
        auto_channel Channel channel = CHANNEL_INIT;
        Caller *caller = &call->caller;
        auto_buffer Buffer data = {};

        /* One byte more shows whether there is more. */
        int r = channel_open(&channel, caller, &call->sandbox, "read",
                             json_pack("{sO sI sI}", "path", field(arguments, "path"), "offset",
                                       (json_int_t) offset, "length", (json_int_t) READ_SIZE + 1));
        if (r >= 0)
                r = channel_collect(&channel, READ_SIZE + 1, &data);
        if (r < 0)
                return r;

        const char *bytes = buffer_data(&data);
        size_t size = MIN(data.size, READ_SIZE);
        if (memchr(bytes, '\0', size))
                return fail(&caller->fault, FAULT_INVALID,
                            "that is no text file; look at it with run_command and od or base64");

        /* The piece ends before a character that it would cut in two. */
        while (size < data.size && size > READ_SIZE - UTF8_CONTINUATIONS_MAX && (bytes[size] & 0xc0) == 0x80)
                size--;
        *ret = json_pack("{so so*}", "content", json_text_lossy(bytes, size), "next_offset",
                         size < data.size ? json_integer(offset + (int64_t) size) : NULL);
        return 0;
}

int tool_write_file(Call *call, const json_t *arguments, json_t **ret) {
        const char *path = field_text(arguments, "path");
        Caller *caller = &call->caller;
        auto_buffer Buffer data = {};

        int r = sandbox_require(caller, &call->sandbox);
        if (r >= 0)
                r = guest_check_path(caller, "path", path);
        if (r >= 0)
                r = buffer_append_text(&data, field_text(arguments, "content"));
        if (r >= 0)
                r = guest_write_file(caller, &call->sandbox,
                                     json_pack("{ss sb}", "path", path, "parents", true), &data);
        if (r >= 0)
                *ret = json_pack("{sI}", "bytes_written", (json_int_t) data.size);
        return r;
}

typedef struct Listing {
        json_t *entries;
        size_t count; /* Includes those that are left out. */
} Listing;

static int add_entry(const json_t *entry, void *userdata) {
        const char *name = entry_name(entry), *type = field_text(entry, "type");
        Listing *listing = userdata;

        if (++listing->count > ENTRIES_SHOWN_MAX)
                return listing->count > ENTRIES_READ_MAX ? -E2BIG : 0;

        json_t *shown =
                json_pack("{so ss sI}", "name", json_text_lossy(name, strnlen(name, NAME_MAX)), "file_type",
                          STR_IN_SET(type, "file", "directory", "symlink") ? type : "other", "size_bytes",
                          (json_int_t) field_int(entry, "size"));
        return json_array_append_new(listing->entries, shown) < 0 ? -ENOMEM : 0;
}

int tool_list_files(Call *call, const json_t *arguments, json_t **ret) {
        const char *path = field_text_or(arguments, "path", ".");
        auto_channel Channel channel = CHANNEL_INIT;
        auto_json json_t *entries = json_array();
        Listing listing = { .entries = entries };
        Caller *caller = &call->caller;

        int r = guest_check_path(caller, "path", path);
        if (r >= 0)
                r = guest_list_directory(&channel, caller, &call->sandbox,
                                         json_pack("{ss si}", "path", path, "depth", 1), add_entry, &listing);
        if (r == -E2BIG)
                return fail(&caller->fault, FAULT_INVALID,
                            "there are more than %d entries; list less, or download the directory as tar",
                            ENTRIES_READ_MAX);
        if (r >= 0)
                *ret = json_pack("{sO sb}", "entries", entries, "truncated",
                                 listing.count > ENTRIES_SHOWN_MAX);
        return r;
}

int tool_expose_port(Call *call, const json_t *arguments, json_t **ret) {
        int port = (int) field_int(arguments, "port");
        PortChange change = { .port = port, .opens = true, .is_public = field_bool(arguments, "public") };
        auto_json json_t *row = NULL;

        int r = port_change(&call->caller, &call->sandbox, change, &row);
        if (r >= 0)
                *ret = json_pack("{so sO*}", "url", port_host_url(call, port) ?: port_path_url(call, port),
                                 "token", field(row, "token"));
        return r;
}

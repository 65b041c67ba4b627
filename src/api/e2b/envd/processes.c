/* processes.c: envd's process.Process service. */
#include <signal.h>

#include "api/e2b/connect.h"
#include "api/e2b/envd/envd.h"
#include "api/e2b/handlers.h"
#include "lib/base/encoding.h"
#include "lib/base/text.h"
#include "lib/service/guest/command_stream.h"
#include "lib/service/guest/guest_call.h"
#include "lib/service/guest/input.h"
#include "lib/task/offload.h"

#define KILL_GRACE (10 * SEC) /* For the agent, which has the same timeout, to kill the command. */
#define INPUT_PIECE_SIZE (128 * KIB)
#define INPUT_TIMEOUT (10 * MINUTE)
#define LIST_PAGE_SIZE 500
#define LIST_PAGES_MAX 64
#define LIST_SIZE_MAX (32 * MIB)
#define PROCESS_COST KIB /* Of a rendered process of which the guest has said next to nothing. */

typedef struct Relay {
        Call *call;
        CommandStream command;
        Buffer held[2]; /* Of each stream, the start of a character whose end is still to come. */
} Relay;

static void relay_done(Relay *relay) {
        command_stream_done(&relay->command);
        buffer_done(&relay->held[0]);
        buffer_done(&relay->held[1]);
}

static void send_event(Call *call, const char *name, json_t *fields) {
        connect_send(call, json_pack("{s{so}}", "event", name, fields));
}

/* Older SDKs decode each message by itself, so a message must not end in the middle of a character. */
static size_t unfinished_character(const Buffer *text) {
        const unsigned char *end = (const unsigned char *) buffer_data(text) + text->size;

        for (size_t count = 1; count <= MIN(text->size, 3); count++) {
                unsigned char byte = *(end - count);

                if ((byte & 0xc0) != 0x80)
                        return (byte >= 0xf0   ? 4U
                                : byte >= 0xe0 ? 3U
                                : byte >= 0xc0 ? 2U
                                               : 0U) > count
                                       ? count
                                       : 0;
        }
        return 0;
}

static int send_held(Relay *relay, bool is_stderr, bool is_last) {
        Buffer *held = &relay->held[is_stderr];
        bool is_terminal = relay->command.is_terminal;
        size_t size = held->size - (is_last || is_terminal ? 0 : unfinished_character(held));
        auto_buffer Buffer text = {};

        int r = size > 0 ? base64_encode(buffer_data(held), size, &text) : 0;
        if (r >= 0 && size > 0)
                send_event(relay->call, "data",
                           json_pack("{ss%}",
                                     is_terminal ? "pty"
                                     : is_stderr ? "stderr"
                                                 : "stdout",
                                     buffer_data(&text), text.size));
        buffer_consume(held, size);
        return r;
}

static int send_end(Relay *relay, const CommandEvent *event) {
        bool has_exited = streq(event->status, "exited");
        const char *status = has_exited ? FORMAT("exit status %d", event->exit_code)
                                        : FORMAT("signal: %s", strsignal(streq(event->status, "signaled")
                                                                                 ? event->exit_code & 0x7f
                                                                                 : SIGKILL));

        int r = send_held(relay, false, true);
        if (r >= 0)
                r = send_held(relay, true, true);
        if (r < 0 || streq(event->status, "timed_out"))
                return r < 0 ? r : connect_time_is_up(relay->call);

        send_event(relay->call, "end",
                   json_pack("{si sb ss ss*}", "exitCode", has_exited ? event->exit_code : -1, "exited",
                             has_exited, "status", status, "error",
                             has_exited && event->exit_code == 0 ? NULL : status));
        return 0;
}

/* Consumes the agent's arguments. */
static int follow(Call *call, json_t *arguments) {
        auto_json json_t *owned = arguments;
        auto_cleanup(relay_done) Relay relay = { call, COMMAND_STREAM_INIT, .held = {} };
        auto_waiter Waiter stream = {};

        int r = owned ? stream_reserve(&call->caller, call->sandbox.text, &stream) : -ENOMEM;
        if (r >= 0)
                r = command_stream_open(&relay.command, &call->caller, &call->sandbox, owned);
        if (r < 0)
                return r;

        Pulse pulse = pulse_begin(call, field(owned, "start") ? KILL_GRACE : 0);
        send_event(call, "start", json_pack("{sI}", "pid", (json_int_t) relay.command.pid));
        while (r >= 0) {
                CommandEvent event;

                r = pulse_check(&pulse, call);
                if (r > 0)
                        send_event(call, "keepalive", json_object());
                if (r >= 0)
                        r = command_stream_next(&relay.command, !http_stream_congested(call->http),
                                                pulse_next(&pulse), &event);
                if (r < 0)
                        break;

                if (event.type == COMMAND_EXITED)
                        return send_end(&relay, &event);
                if (event.type == COMMAND_GAP)
                        return fail(&call->caller.fault, FAULT_RUNTIME,
                                    "some of the command's output was lost; connect to it again");
                if (event.type == COMMAND_OUTPUT) {
                        bool is_stderr = event.output.type == FRAME_STDERR;

                        r = buffer_append(&relay.held[is_stderr], event.output.data, event.output.size);
                        if (r >= 0)
                                r = send_held(&relay, is_stderr, false);
                }
        }
        return r;
}

static json_t *terminal_size_of(const json_t *body) {
        const json_t *size = field(field(body, "pty"), "size");

        return size ? json_pack("{sI sI}", "cols", (json_int_t) field_int(size, "cols"), "rows",
                                (json_int_t) field_int(size, "rows"))
                    : NULL;
}

int e2b_start_process(Call *call) {
        const json_t *process = field(call->body, "process");
        const char *directory = field_text(process, "cwd");
        json_t *command = json_pack("[O]", field(process, "cmd"));
        usec_t timeout = connect_timeout(call);

        json_array_extend(command, field(process, "args"));
        /* clang-format off */
return follow(call, json_pack("{s{so ss* so* sO* sb sO* sb so* so*}}", "start",
        "command", command,
        "cwd", directory && directory[0] ? directory : NULL,
        "user", envd_user(call),
        "env", field(process, "envs"),
        "list_env", true,
        "tag", field(call->body, "tag"),
        "stdin", !json_is_false(field(call->body, "stdin")),
        "pty", terminal_size_of(call->body),
        "timeout_usec", timeout == NEVER ? NULL : json_integer(timeout)));
        /* clang-format on */
}

static json_t *selector_of(const json_t *message) {
        return json_pick(field(message, "process"), "pid", "tag");
}

int e2b_connect_process(Call *call) {
        return follow(call, selector_of(call->body));
}

static json_t *only_strings(json_t *values) {
        json_t *kept = json_is_array(values) ? json_array() : json_object(), *value;
        const char *key;

        for_each_text(text, values)
                json_array_append_new(kept, json_string(text));
        json_object_foreach(values, key, value)
                if (json_is_string(value))
                        json_object_set(kept, key, value);
        return kept;
}

static json_t *render_process(const json_t *record) {
        auto_json json_t *command = only_strings(field(record, "command")),
                         *program = json_incref(json_array_get(command, 0));

        json_array_remove(command, 0);
        return json_pack("{sI ss* s{sO sO so ss*}}", "pid",
                         (json_int_t) CLAMP(field_int(record, "pid"), 0, INT32_MAX), "tag",
                         field_text(record, "tag"), "config", "cmd", program, "args", command, "envs",
                         only_strings(json_is_object(field(record, "env")) ? field(record, "env") : NULL),
                         "cwd", field_text(record, "cwd"));
}

int e2b_list_processes(Call *call) {
        auto_json json_t *processes = json_array(), *last = NULL;
        auto_charge Charge held = {};
        bool has_more = true;

        for (int pages = 0; has_more && pages < LIST_PAGES_MAX; pages++) {
                auto_json json_t *reply = NULL;

                int r = guest_ask(&call->caller, &call->sandbox, "list",
                                  json_pack("{si sO*}", "limit", LIST_PAGE_SIZE, "after", last), &reply);
                if (r < 0)
                        return r;

                auto_free char *text = json_dumps(reply, JSON_COMPACT);
                size_t rendered = json_array_size(field(reply, "processes")) * PROCESS_COST;
                r = text ? charge_resize(&held, held.size + rendered +
                                                        json_estimate_size(text, strlen(text), SIZE_MAX))
                         : -ENOMEM;
                if (r < 0)
                        return r;

                for_each_item(record, field(reply, "processes")) {
                        if (json_array_append_new(processes, render_process(record)) < 0)
                                return guest_explain(&call->caller, -EBADMSG, NULL);
                        json_decref(last);
                        last = json_incref(field(record, "process_id"));
                }
                has_more = field_bool(reply, "more") && held.size < LIST_SIZE_MAX;
        }
        return e2b_reply(call, json_pack("{sO}", "processes", processes));
}

/* Consumes the rest of the agent's arguments. */
static int tell_process(Call *call, const char *name, json_t *rest) {
        int r = guest_ask(&call->caller, &call->sandbox, name, json_merge(selector_of(call->body), rest),
                          NULL);

        return r < 0 ? r : e2b_reply(call, json_object());
}

int e2b_signal_process(Call *call) {
        if (!field(call->body, "signal"))
                return fail(&call->caller.fault, FAULT_INVALID, "signal is required");
        return tell_process(call, "signal",
                            json_pack("{si}", "signal",
                                      field_is(call->body, "signal", "SIGNAL_SIGKILL") ? SIGKILL : SIGTERM));
}

int e2b_resize_terminal(Call *call) {
        return field(call->body, "pty") ? tell_process(call, "input", terminal_size_of(call->body))
                                        : e2b_reply(call, json_object());
}

int e2b_close_input(Call *call) {
        return tell_process(call, "input", json_pack("{sb}", "close", true));
}

static int send_patiently(Call *call, const json_t *process, const Buffer *piece) {
        usec_t deadline = after(INPUT_TIMEOUT);
        Uuid id = uuid_new();

        for (unsigned refusals = 0; !http_client_gone(call->http) && monotonic() < deadline; refusals++) {
                int r = input_send(&call->caller, &call->sandbox, process, &id, piece);
                if (r != -EAGAIN)
                        return r;
                (void) task_park(input_retry_time(refusals));
        }
        return fail(&call->caller.fault, FAULT_RATE_LIMITED, "the process is not reading its input");
}

static int send_input(Call *call, const json_t *process, const json_t *input) {
        const char *text = field_text_or(input, "stdin", field_text_or(input, "pty", ""));
        auto_buffer Buffer data = {};
        int r = 0;

        if (offload_base64_decode(text, strlen(text), &data) < 0)
                return fail(&call->caller.fault, FAULT_INVALID, "the input must be standard, padded base64");

        /* The agent is called even if there is no data, so that an unknown process is reported. */
        do {
                Buffer piece = data;

                piece.size = MIN(data.size, INPUT_PIECE_SIZE);
                r = send_patiently(call, process, &piece);
                buffer_consume(&data, piece.size);
        } while (r >= 0 && data.size > 0);
        return r;
}

int e2b_send_input(Call *call) {
        auto_json json_t *process = selector_of(call->body);

        http_watch_client(call->http);
        int r = send_input(call, process, field(call->body, "input"));
        return r < 0 ? r : e2b_reply(call, json_object());
}

/* Returns 1, or 0 at the end of the body. */
static int receive_message(Call *call, Charge *held) {
        auto_buffer Buffer piece = {};
        int r;

        while ((r = connect_take_message(call)) == 0) {
                r = request_read_piece(&call->caller, call->http, &piece);
                if (r == 0 && call->input.size > 0)
                        return fail(&call->caller.fault, FAULT_INVALID, "the body ends inside an envelope");
                if (r <= 0 || buffer_append(&call->input, buffer_data(&piece), piece.size) < 0)
                        return r <= 0 ? r : -ENOMEM;

                /* The input is charged twice, because the message that is parsed from the input stays beside
                 * it. */
                r = charge_resize(held, 2 * call->input.capacity);
                if (r < 0)
                        return r;
        }
        return r;
}

int e2b_stream_input(Call *call) {
        auto_json json_t *process = NULL;
        auto_charge Charge held = {};

        int r = connect_check_codec(call);
        while (r >= 0 && (r = receive_message(call, &held)) > 0)
                if (field(call->body, "start")) {
                        json_decref(process);
                        process = selector_of(field(call->body, "start"));
                        r = guest_ask(&call->caller, &call->sandbox, "get", json_incref(process), NULL);
                } else if (field(call->body, "data"))
                        r = process ? send_input(call, process, field(field(call->body, "data"), "input"))
                                    : fail(&call->caller.fault, FAULT_INVALID,
                                           "the first message must name the process");
        if (r >= 0)
                connect_send(call, json_object());
        return r;
}

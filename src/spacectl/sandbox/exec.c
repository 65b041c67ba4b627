/* exec.c: runs a program in a sandbox, relays its output, and passes input and signals on to it.
 *
 * The output comes as server-sent events or, if there is input to send, over a WebSocket. If the stream
 * breaks, it attaches again. last_id moves only once its event has been written out, so that loses and
 * repeats no output. Input that was on its way cannot be accounted for, so a program that still runs is
 * killed. */
#include "spacectl/sandbox/exec.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "lib/base/encoding.h"
#include "lib/base/text.h"
#include "spacectl/cli/interrupt.h"
#include "spacectl/cli/report.h"
#include "spacectl/client/sse.h"
#include "spacectl/sandbox/feed.h"

/* How many attaches in a row may fail, which takes about a minute. Output, or a stream that lasts, resets the
 * count. */
#define FAILURES_MAX 16
#define HEALTHY_AFTER (30 * SEC)

typedef struct Execution {
        Api *api;
        const char *program;
        bool json, has_input;
        int abandon_signal;
        Id sandbox, session, process, token;

        Feed input;
        int64_t last_id;
        unsigned failures, signals;
        bool started, lost_output;
        /* Negative while the program runs. */
        int status;
} Execution;

/* A terminal is left alone, so that a job in the background is not stopped for reading it. */
static bool input_is_redirected(void) {
        struct stat status;

        return fstat(STDIN_FILENO, &status) >= 0 &&
               (S_ISFIFO(status.st_mode) || S_ISREG(status.st_mode) || S_ISSOCK(status.st_mode));
}

static int create_command(Execution *e, const Options *options, size_t first) {
        auto_json json_t *argv = json_array();
        for (size_t i = first; i < options->argument_count; i++)
                if (json_array_append_new(argv, json_string(options->arguments[i])) < 0)
                        return report_oom();

        auto_json json_t *body =
                json_pack("{sO sb sO* ss* ss* ss*}", "command", argv, "stdin", e->has_input, "env",
                          options->env, "user", options->value[OPTION_USER], "cwd",
                          options->value[OPTION_CWD], "timeout", options->value[OPTION_TIMEOUT]);
        if (!body)
                return report_oom();

        auto_json json_t *handle = NULL;
        int r = api_change(e->api, "POST", FORMAT("/v1/sandboxes/%s/commands", e->sandbox.text), body,
                           &handle);
        if (r >= 0)
                r = id_from_field(handle, "session_id", &e->session);
        if (r >= 0)
                r = id_from_field(handle, "process_id", &e->process);
        if (r >= 0)
                r = id_from_field(field(handle, "attach"), "token", &e->token);
        return r;
}

static int send_signal(Execution *e, int number) {
        const char *path = FORMAT("/v1/sandboxes/%s/processes/%s", e->sandbox.text, e->process.text);

        /* :kill takes the program's descendants along. */
        if (number == SIGKILL)
                return api_change_once(e->api, "POST", FORMAT("%s:kill", path), NULL, NULL);

        auto_json json_t *body = json_pack("{si}", "signal", number);
        return body ? api_change_once(e->api, "POST", FORMAT("%s:signal", path), body, NULL) : report_oom();
}

/* While the stream lasts a failure is not fatal: the program may just have exited, and the stream will say.
 */
static int forward_signals(Execution *e) {
        for (int number; e->started && (number = interrupt_take()) != 0;) {
                int r = send_signal(e, ++e->signals >= INTERRUPTS_TO_KILL ? SIGKILL : number);
                if (r < 0)
                        return report(r, "the signal did not reach the program");
        }
        return 0;
}

/* Nobody will see the rest of the output, so the program ends, as it would in a local pipeline. */
static int abandon_output(Execution *e, int error) {
        (void) send_signal(e, e->abandon_signal);
        if (error != EPIPE)
                return report(-EIO, "cannot write the program's output: %s", strerror(error));

        e->status = 128 + SIGPIPE;
        return 0;
}

/* Never blocks in write(), so that signals still get through while a pager sits on the output. */
static int write_out(Execution *e, int fd, Buffer *bytes) {
        while (bytes->size > 0) {
                struct pollfd ready[] = {
                        { .fd = fd, .events = POLLOUT },
                        { .fd = e->started ? interrupt_fd() : -EBADF, .events = POLLIN },
                };

                (void) poll(ready, ELEMENTSOF(ready), -1);
                (void) forward_signals(e);
                if (ready[0].revents == 0)
                        continue;

                ssize_t n = write(fd, buffer_data(bytes), MIN(bytes->size, (size_t) PIPE_BUF));
                if (n >= 0)
                        buffer_consume(bytes, (size_t) n);
                else if (errno != EAGAIN && errno != EINTR)
                        return abandon_output(e, errno);
        }
        return 0;
}

static int show(Execution *e, const json_t *frame) {
        auto_buffer Buffer bytes = {};
        bool is_stderr = field_is(frame, "type", "stderr");

        if (e->json) {
                auto_free char *line = json_dumps(frame, JSON_COMPACT | JSON_ENSURE_ASCII);
                if (!line || buffer_append_text(&bytes, line) < 0 || buffer_append_text(&bytes, "\n") < 0)
                        return report_oom();
                return write_out(e, STDOUT_FILENO, &bytes);
        }
        if (!is_stderr && !field_is(frame, "type", "stdout"))
                return 0;

        const char *text = field_text(frame, "data_base64");
        if (!text || base64_decode(text, strlen(text), &bytes) < 0)
                return report(-EBADMSG, "the server sent output that is not base64");
        return write_out(e, is_stderr ? STDERR_FILENO : STDOUT_FILENO, &bytes);
}

static int on_error(Execution *e, const json_t *frame) {
        const char *reason = error_detail(frame, "reason");

        if (streq(reason, "executable_not_found")) {
                notice("%s: no such program in the sandbox (for shell syntax, use sh -c)", e->program);
                e->status = EXIT_NOT_FOUND;
        } else if (streq(reason, "not_executable")) {
                notice("%s: not executable; check its mode and its first line", e->program);
                e->status = EXIT_NOT_EXECUTABLE;
        } else if (!field_bool(frame, "retryable") || e->failures + 1 >= FAILURES_MAX) {
                report_refusal(frame);
                return -EREMOTEIO;
        }
        return 0;
}

static int on_event(Execution *e, const Event *event) {
        const json_t *frame = event->data;
        const char *type = field_text(frame, "type");

        int r = show(e, frame);
        if (r < 0 || e->status >= 0)
                return r;
        if (event->id >= 0) {
                e->last_id = event->id;
                e->failures = 0;
        }

        if (streq(type, "process_started"))
                e->started = true;
        else if (streq(type, "resync_required"))
                e->lost_output = true;
        else if (streq(type, "error"))
                return on_error(e, frame);
        else if (streq(type, "closed") && field_is(frame, "reason", "revoked"))
                return report(-EREMOTEIO, "the command's session was revoked");
        else if (streq(type, "process_exited")) {
                int64_t code = field_int_or(frame, "exit_code", -1);
                if (code < 0 || code > UINT8_MAX)
                        return report(-EBADMSG, "the server sent no valid exit status");
                if (field_is(frame, "status", "timed_out"))
                        notice("%s was ended by --timeout", e->program);
                e->status = (int) code;
        }
        return 0;
}

/* Returns when the program has ended, or the stream has, or the server turned out to refuse it. */
static int read_stream(Execution *e, Transfer *transfer) {
        while (!transfer->ended) {
                /* Until the program has started there is nothing to signal, and signals stay queued. */
                transfer_pull(transfer, e->started ? interrupt_fd() : -EBADF);
                if (transfer->status != 0 && transfer->status != 200)
                        return 0;

                for (;;) {
                        auto_cleanup(event_done) Event event = {};
                        int r = sse_next(&transfer->received, &event);
                        if (r < 0)
                                return report(r, "the server sent a malformed event");
                        if (r == 0)
                                break;

                        r = on_event(e, &event);
                        if (r < 0 || e->status >= 0)
                                return r;
                }

                (void) forward_signals(e);
        }
        return 0;
}

/* A program must not take a part of its input for the whole. */
static int abandon_input(Execution *e) {
        (void) send_signal(e, e->abandon_signal);
        return report(-ECONNRESET, "some input may not have reached the program, so it was killed");
}

/* After a break, with input unanswered. A program that has exited meanwhile did not want the rest, since it
 * was never told of an end, and its output is still to be fetched. */
static int settle_input(Execution *e) {
        auto_json json_t *process = NULL;

        if (api_get(e->api, FORMAT("/v1/sandboxes/%s/processes/%s", e->sandbox.text, e->process.text),
                    &process) < 0 ||
            !field(process, "exit_code"))
                return abandon_input(e);

        e->input = (Feed) { .has_ended = true };
        return 0;
}

static int on_frame(Execution *e, json_t *frame) {
        const char *type = field_text(frame, "type");

        if (streq(type, "input_accepted"))
                e->input.answered_seq = field_int(frame, "seq");
        else if (streq(type, "error") && field_is(frame, "code", "input_not_supported"))
                /* The program has closed its input. As in a pipeline, it goes on without the rest. */
                e->input = (Feed) { .has_ended = true };
        else if (streq(type, "error") && !feed_is_answered(&e->input))
                return on_error(e, frame) < 0 ? -EREMOTEIO : abandon_input(e);
        else if (!streq(type, "control_accepted"))
                return on_event(
                        e, &(Event) { STR_IN_SET(type, "stdout", "stderr") ? field_int(frame, "seq") : -1,
                                      frame });
        return 0;
}

static int await_socket(Execution *e, WebSocket *socket) {
        struct pollfd ready[] = {
                websocket_awaited(socket),
                feed_awaited(&e->input),
                { .fd = interrupt_fd(), .events = POLLIN },
        };

        /* Until the program has started, it can take neither input nor a signal. */
        (void) poll(ready, e->started ? ELEMENTSOF(ready) : 1, websocket_timeout(socket));
        (void) forward_signals(e);

        int r = ready[1].revents ? feed_send(&e->input, socket) : 0;
        return r < 0 ? abandon_input(e) : 0;
}

static int read_socket(Execution *e, WebSocket *socket) {
        int r = feed_resume(&e->input, socket);

        for (bool is_open = true; r >= 0 && is_open && e->status < 0;) {
                is_open = websocket_pump(socket);
                for_each_item(frame, socket->inbox)
                        if (r >= 0 && e->status < 0)
                                r = on_frame(e, frame);
                json_array_clear(socket->inbox);
                if (r >= 0 && is_open && e->status < 0)
                        r = await_socket(e, socket);
        }
        return r < 0 || e->status >= 0 || feed_is_answered(&e->input) ? r : settle_input(e);
}

/* After a connection that has ended before the program: waits until it is time for the next, or gives up. */
static int prepare_retry(Execution *e, Transfer *transfer, bool streamed, usec_t began) {
        e->failures = streamed && monotonic() - began > HEALTHY_AFTER ? 1 : e->failures + 1;
        if (streamed && e->failures >= FAILURES_MAX)
                return report(-ECONNRESET,
                              "the output stream keeps breaking; the program may still be running");
        if (!streamed) {
                auto_json json_t *answer = transfer_finish(transfer);
                if (e->failures >= FAILURES_MAX || !transfer_may_retry(transfer, field(answer, "error"))) {
                        transfer_report(transfer, &e->api->data_plane, field(answer, "error"));
                        return -EREMOTEIO;
                }
        }

        if (!interrupt_sleep(transfer_retry_delay(transfer, e->failures)))
                return 0;
        if (e->started)
                return forward_signals(e);

        e->status = interrupt_status();
        return 0;
}

static int attach_events(Execution *e) {
        auto_cleanup(transfer_done) Transfer transfer = {};
        usec_t began = monotonic();
        Request request = {
                .origin = &e->api->data_plane,
                .method = "GET",
                .path = FORMAT("/v1/sessions/%s/events", e->session.text),
                .token = e->token.text,
                .accept = "text/event-stream",
                .header = e->last_id >= 0 ? FORMAT("Last-Event-ID: %" PRId64, e->last_id) : NULL,
        };

        int r = transfer_start(&transfer, &request);
        if (r >= 0)
                r = read_stream(e, &transfer);
        return r < 0 || e->status >= 0 ? r : prepare_retry(e, &transfer, transfer.status == 200, began);
}

static int attach_socket(Execution *e) {
        auto_cleanup(websocket_done) WebSocket socket = {};
        usec_t began = monotonic();

        int r = websocket_open(
                &socket, &e->api->data_plane,
                FORMAT("/v1/sessions/%s/attach?after=%" PRId64, e->session.text, MAX(e->last_id, 0)),
                &e->token);
        bool streamed = socket.transfer.status == 101;
        if (r >= 0 && streamed)
                r = read_socket(e, &socket);
        return r < 0 || e->status >= 0 ? r : prepare_retry(e, &socket.transfer, streamed, began);
}

int exec_program(Api *api, const Options *options, const Id *sandbox, size_t first, int abandon_signal) {
        Execution e = {
                .api = api,
                .program = options->arguments[first],
                .json = options->value[OPTION_JSON],
                .has_input = input_is_redirected(),
                .abandon_signal = abandon_signal,
                .sandbox = *sandbox,
                .last_id = -1,
                .status = -1,
        };

        int r = create_command(&e, options, first);
        /* Only an attach starts the program, so until then a signal has nothing to end. */
        if (r >= 0 && interrupt_status() != 0)
                return interrupt_status();

        while (r >= 0 && e.status < 0)
                r = e.has_input ? attach_socket(&e) : attach_events(&e);
        if (r < 0)
                return r;

        if (e.lost_output) {
                notice("some output was lost: the stream was down for longer than the node keeps it");
                /* Output was lost, so a status of 0 would wrongly tell a script that it has everything. */
                if (e.status == 0)
                        return -ENODATA;
        }
        return e.status;
}

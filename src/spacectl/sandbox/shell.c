/* shell.c: a terminal in a sandbox, joined to this one.
 * Invariant: output is shown once and in order across connections. Keys are sent at most once. */
#include <inttypes.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "lib/base/encoding.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "spacectl/cli/interrupt.h"
#include "spacectl/cli/report.h"
#include "spacectl/client/websocket.h"
#include "spacectl/commands.h"
#include "spacectl/sandbox/feed.h"

#define LOGIN_SHELL "command -v bash >/dev/null && exec bash -l; exec sh -l"
#define FAILURES_MAX 16

typedef struct Shell {
        Api *api;
        Id sandbox, session, token, process;
        int resizes;
        struct termios cooked;
        bool is_raw, is_attached;
        Feed keys;
        int64_t output_seq;
        unsigned failures;
        int status; /* Negative while the program runs. */
} Shell;

static void enter_raw_mode(Shell *shell) {
        if (shell->is_raw || tcgetattr(STDIN_FILENO, &shell->cooked) < 0)
                return;

        struct termios raw = shell->cooked;
        cfmakeraw(&raw);
        shell->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) >= 0;
}

static void leave_raw_mode(Shell *shell) {
        if (shell->is_raw)
                (void) tcsetattr(STDIN_FILENO, TCSADRAIN, &shell->cooked);
        shell->is_raw = false;
}

static json_t *window_size(void) {
        struct winsize size = {};

        (void) ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
        return json_pack("{si si}", "cols", size.ws_col > 0 ? size.ws_col : 80, "rows",
                         size.ws_row > 0 ? size.ws_row : 24);
}

static int create_terminal(Shell *shell, const Options *options) {
        auto_json json_t *argv =
                options->argument_count > 1 ? json_array() : json_pack("[sss]", "/bin/sh", "-c", LOGIN_SHELL);
        auto_json json_t *env = json_pack("{ss*}", "TERM", getenv("TERM")), *session = NULL;

        for (size_t i = 1; i < options->argument_count; i++)
                json_array_append_new(argv, json_string(options->arguments[i]));
        json_object_update(env, options->env);

        auto_json json_t *body =
                json_pack("{sO sO so ss* ss*}", "command", argv, "env", env, "size", window_size(), "user",
                          options->value[OPTION_USER], "cwd", options->value[OPTION_CWD]);
        int r = body ? api_change(shell->api, "POST",
                                  FORMAT("%s/%s/terminal-sessions", sandboxes.path, shell->sandbox.text),
                                  body, &session)
                     : report_oom();
        if (r >= 0)
                r = id_from_field(session, "id", &shell->session);
        return r < 0 ? r : id_from_field(field(session, "attach"), "token", &shell->token);
}

static int send_size(WebSocket *socket) {
        return websocket_queue(socket, json_merge(json_pack("{ss}", "type", "resize"), window_size()));
}

static int show(Shell *shell, const json_t *frame) {
        const char *text = field_text_or(frame, "data_base64", "");
        auto_buffer Buffer bytes = {};

        int r = base64_decode(text, strlen(text), &bytes);
        if (r >= 0)
                r = write_all(STDOUT_FILENO, buffer_data(&bytes), bytes.size);
        if (r >= 0 || r == -EINTR) {
                shell->output_seq = field_int(frame, "seq");
                return 0;
        }
        leave_raw_mode(shell);
        return report(r, "cannot show the output: %s", strerror(-r));
}

static int on_error(Shell *shell, const json_t *frame) {
        /* Keys were sent to a program that has just ended, and its exit will follow. */
        if (shell->is_attached && field_is(frame, "code", "input_not_supported")) {
                shell->keys.answered_seq++;
                return 0;
        }
        if (field_bool(frame, "retryable")) {
                shell->keys.answered_seq = shell->keys.sent_seq;
                return 0;
        }

        leave_raw_mode(shell);
        report_refusal(frame);
        return -EREMOTEIO;
}

static int on_frame(Shell *shell, WebSocket *socket, const json_t *frame) {
        const char *type = field_text(frame, "type");

        if (STR_IN_SET(type, "stdout", "stderr"))
                return show(shell, frame);
        if (streq(type, "error"))
                return on_error(shell, frame);
        if (streq(type, "process_started")) {
                shell->is_attached = true;
                shell->failures = 0;
                enter_raw_mode(shell);
                int r = id_from_field(frame, "process_id", &shell->process);
                return r < 0 ? r : send_size(socket);
        }
        if (streq(type, "closed") && field_is(frame, "reason", "revoked")) {
                leave_raw_mode(shell);
                return report(-EREMOTEIO, "the terminal's session was revoked");
        }

        if (streq(type, "input_accepted"))
                shell->keys.answered_seq = field_int(frame, "seq");
        if (streq(type, "process_exited"))
                shell->status = (int) (field_int(frame, "exit_code") & UINT8_MAX);
        return 0;
}

static int await_work(Shell *shell, WebSocket *socket) {
        struct pollfd ready[] = {
                shell->is_attached ? feed_awaited(&shell->keys) : (struct pollfd) { .fd = -EBADF },
                { .fd = shell->is_attached ? shell->resizes : -EBADF, .events = POLLIN },
                { .fd = interrupt_fd(), .events = POLLIN },
                websocket_awaited(socket),
        };
        struct signalfd_siginfo taken;

        (void) poll(ready, ELEMENTSOF(ready), websocket_timeout(socket));
        int r = ready[1].revents && read(shell->resizes, &taken, sizeof(taken)) > 0 ? send_size(socket) : 0;
        return r >= 0 && ready[0].revents ? feed_send(&shell->keys, socket) : r;
}

static bool goes_on(const Shell *shell) {
        return shell->status < 0 && interrupt_status() == 0;
}

static int converse(Shell *shell, WebSocket *socket) {
        int r = 0;

        shell->keys.answered_seq = shell->keys.sent_seq;
        for (bool is_open = true; r >= 0 && is_open && goes_on(shell);) {
                is_open = websocket_pump(socket);
                for_each_item(frame, socket->inbox)
                        if (r >= 0 && shell->status < 0)
                                r = on_frame(shell, socket, frame);
                json_array_clear(socket->inbox);
                if (r >= 0 && is_open && goes_on(shell))
                        r = await_work(shell, socket);
        }
        return r;
}

/* Runs one connection. Between two of them the terminal is not in raw mode, so that Ctrl-C ends spacectl. */
static int attach(Shell *shell) {
        auto_cleanup(websocket_done) WebSocket socket = {};
        const Origin *origin = &shell->api->data_plane;

        int r = websocket_open(
                &socket, origin,
                FORMAT("/v1/sessions/%s/attach?after=%" PRId64, shell->session.text, shell->output_seq),
                &shell->token);
        bool was_open = socket.transfer.status == 101;
        if (r >= 0 && was_open)
                r = converse(shell, &socket);
        leave_raw_mode(shell);
        if (r < 0 || !goes_on(shell))
                return r;

        if (shell->is_attached)
                notice("the connection broke; reattaching");
        shell->is_attached = false;

        auto_json json_t *answer = was_open ? NULL : transfer_finish(&socket.transfer);
        if (++shell->failures >= FAILURES_MAX && was_open)
                return report(-ECONNRESET, "the connection keeps breaking; the shell may still be running");
        if (!was_open && (shell->failures >= FAILURES_MAX ||
                          !transfer_may_retry(&socket.transfer, field(answer, "error")))) {
                transfer_report(&socket.transfer, origin, field(answer, "error"));
                return -EREMOTEIO;
        }
        (void) interrupt_sleep(transfer_retry_delay(&socket.transfer, shell->failures));
        return 0;
}

static int watch_resizes(void) {
        sigset_t signals;

        sigemptyset(&signals);
        sigaddset(&signals, SIGWINCH);
        sigprocmask(SIG_BLOCK, &signals, NULL);
        return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* Hangs up on the program, as when a terminal's window is closed. */
static void hang_up(const Shell *shell) {
        auto_json json_t *body = json_pack("{si}", "signal", SIGHUP);

        (void) api_change_once(
                shell->api, "POST",
                FORMAT("%s/%s/processes/%s:signal", sandboxes.path, shell->sandbox.text, shell->process.text),
                body, NULL);
}

int command_shell(Api *api, const Options *options) {
        auto_fd int resizes = watch_resizes();
        Shell shell = { api, .resizes = resizes, .keys.is_for_terminal = true, .status = -1 };

        int r = api_resolve(api, &sandboxes, options->arguments[0], &shell.sandbox);
        if (r >= 0)
                r = create_terminal(&shell, options);
        if (r >= 0)
                r = interrupt_catch();
        while (r >= 0 && goes_on(&shell))
                r = attach(&shell);

        if (shell.status >= 0)
                return shell.status;
        if (shell.is_attached && r != -EREMOTEIO)
                hang_up(&shell);
        return r < 0 ? r : interrupt_status();
}

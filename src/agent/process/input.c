/* input.c: the "input" call, which queues bytes for a command, closes its input or resizes its terminal. */
#include "agent/process/input.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "agent/calls.h"
#include "lib/base/text.h"

#define PENDING_MAX (256 * KIB)

void input_done(Input *input) {
        input->source = sd_event_source_disable_unref(input->source);
        buffer_done(&input->pending);
}

static int on_writable(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        Input *input = userdata;
        ssize_t count = write(fd, buffer_data(&input->pending), input->pending.size);

        buffer_consume(&input->pending, (size_t) MAX(count, 0));
        if ((count < 0 && errno != EAGAIN) || (events & EPOLLHUP) ||
            (input->closing && input->pending.size == 0))
                input_done(input);
        else if (input->pending.size == 0) {
                buffer_done(&input->pending);
                sd_event_source_set_enabled(source, SD_EVENT_OFF);
        }
        return 0;
}

int input_open(Input *input, sd_event *event, int fd, bool is_terminal) {
        int r = sd_event_add_io(event, &input->source, fd, EPOLLOUT, on_writable, input);
        if (r < 0) {
                fd_close(&fd);
                return r;
        }

        input->is_terminal = is_terminal;
        return sd_event_source_set_io_fd_own(input->source, true);
}

static json_t *resize(const Input *input, const json_t *request) {
        struct winsize size = terminal_size(request);

        if (!input->is_terminal)
                return call_error("no_terminal", "the process has no terminal");
        if (input->source)
                (void) ioctl(sd_event_source_get_io_fd(input->source), TIOCSWINSZ, &size);
        return json_object();
}

json_t *call_input(Connection *connection, json_t *request) {
        Process *process = process_select(connection->agent, request);

        if (!process)
                return call_error("not_found", "no such process");

        Input *input = &process->input;
        if (field(request, "cols"))
                return resize(input, request);
        if (field_is(request, "id", input->last_id))
                return json_object();
        if (field_bool(request, "close") && input->is_terminal)
                return call_error("no_input", "a terminal's input cannot be closed; send it Ctrl-D");
        if (field(request, "hex") && (!input->source || input->closing))
                return call_error("no_input", "the process's standard input was not asked for, or is closed");
        if (field(request, "hex") && input->pending.size >= PENDING_MAX)
                return call_error("input_full", "the process is not reading its input");
        if (buffer_append_hex(&input->pending, field_text_or(request, "hex", "")) < 0)
                return call_error("failed", "there is no memory for the input");

        input->closing |= field_bool(request, "close");
        text_set(input->last_id, "%s", field_text_or(request, "id", ""));
        if (input->source)
                sd_event_source_set_enabled(input->source, SD_EVENT_ON);
        return json_object();
}

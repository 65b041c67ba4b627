/* command.c: starts, follows and kills a workspace's commands, and keeps a bounded excerpt of their output.
 */
#include "lib/service/workspace/command.h"

#include <signal.h>

#include "lib/service/guest/command_stream.h"
#include "lib/service/guest/guest_call.h"
#include "lib/service/guest/input.h"

/* The agent does not say when it has sent all the output that it holds. So a wait that is over goes on until
 * the stream has been quiet for a moment, which a command that keeps writing can put off only briefly. */
#define QUIET_TIME (250 * MSEC)
#define OVERTIME_MAX (2 * SEC)

/* A stream that is waiting for the database can swallow the wake that tells of a cancellation. */
#define CHECK_INTERVAL SEC

int excerpt_add(Excerpt *excerpt, const char *data, size_t size) {
        size_t first = MIN(size, excerpt->head_max - excerpt->head.size);

        int r = buffer_append(&excerpt->head, data, first);
        if (r >= 0)
                r = buffer_append(&excerpt->tail, data + first, size - first);

        size_t excess = excerpt->tail.size - MIN(excerpt->tail.size, excerpt->tail_max);
        buffer_consume(&excerpt->tail, excess);
        excerpt->left_out += (int64_t) excess;
        return r;
}

json_t *excerpt_to_json(const Excerpt *excerpt) {
        auto_buffer Buffer text = {};

        int r = buffer_append(&text, buffer_data(&excerpt->head), excerpt->head.size);
        if (r >= 0 && excerpt->left_out > 0)
                r = buffer_printf(&text, "\n[%lld bytes left out]\n", (long long) excerpt->left_out);
        if (r >= 0)
                r = buffer_append(&text, buffer_data(&excerpt->tail), excerpt->tail.size);
        return r < 0 ? NULL : json_text_lossy(buffer_data(&text), text.size);
}

void command_report_done(CommandReport *report) {
        buffer_done(&report->out.head);
        buffer_done(&report->out.tail);
        buffer_done(&report->err.head);
        buffer_done(&report->err.tail);
        charge_release(&report->charge);
}

static int take_event(CommandReport *report, const CommandEvent *event) {
        if (event->type == COMMAND_EXITED) {
                report->status = event->status;
                report->exit_code = event->exit_code;
        }
        report->has_gap |= event->type == COMMAND_GAP;
        if (event->type != COMMAND_OUTPUT)
                return 0;

        int r = excerpt_add(event->output.type == FRAME_STDERR ? &report->err : &report->out,
                            event->output.data, event->output.size);
        return r < 0 ? r : charge_resize(&report->charge, report->out.head.size + report->err.head.size);
}

static bool is_complete(const CommandReport *report) {
        return report->status || (report->out.tail_max == 0 && report->out.left_out > 0);
}

/* Consumes the arguments, which are those of the agent's "attach". */
static int follow(const Workspace *workspace, json_t *arguments, usec_t wait, CommandReport *report) {
        auto_cleanup(command_stream_done) CommandStream stream = COMMAND_STREAM_INIT;
        auto_json json_t *owned = arguments;
        Caller *caller = workspace->caller;
        auto_waiter Waiter entry = {};

        stream.sends_input = field_bool(field(owned, "start"), "stdin");
        int r = owned ? stream_reserve(caller, organization_of(caller), &entry) : -ENOMEM;
        if (r >= 0)
                r = command_stream_open(&stream, caller, &workspace->sandbox, owned);
        if (r < 0)
                return r;

        text_set(report->id, "%s", stream.process_id);
        usec_t wait_ends = MIN(after(wait), workspace->deadline), until = MAX(wait_ends, after(QUIET_TIME));
        while (r >= 0 && !is_complete(report) && monotonic() < until) {
                CommandEvent event = {};

                r = workspace_check(workspace);
                if (r >= 0)
                        r = command_stream_next(&stream, true, MIN(until, after(CHECK_INTERVAL)), &event);
                if (r >= 0)
                        r = take_event(report, &event);
                if (event.type == COMMAND_OUTPUT)
                        until = CLAMP(after(QUIET_TIME), wait_ends, wait_ends + OVERTIME_MAX);
        }
        report->cursor = stream.seq;
        return r;
}

int command_run(const Workspace *workspace, json_t *start, usec_t wait, CommandReport *report) {
        auto_json json_t *owned = start;
        auto_sandbox Sandbox sandbox = {};

        /* This is workspace_enter() for a command, which some idle policies wake for when they would not for
         * a file. */
        int r = sandbox_await_running(workspace->caller, &workspace->sandbox, USE_COMMAND, &sandbox);
        if (r >= 0)
                r = workspace_check(workspace);
        if (r >= 0)
                r = follow(workspace, json_pack("{sO}", "start", owned), wait, report);

        /* A call that fails gives no ID, so nobody could come back for its command. */
        if (r < 0 && report->id[0]) {
                Fault cause = workspace->caller->fault;

                (void) command_kill(workspace, report->id);
                workspace->caller->fault = cause;
        }
        return r;
}

int command_poll(const Workspace *workspace, const char *id, int64_t cursor, usec_t wait,
                 CommandReport *report) {
        return follow(
                workspace,
                json_pack("{ss sI sb}", "process_id", id, "after", (json_int_t) cursor, "from_now", false),
                wait, report);
}

int command_kill(const Workspace *workspace, const char *id) {
        return guest_ask(workspace->caller, &workspace->sandbox, "signal",
                         json_pack("{ss si}", "process_id", id, "signal", SIGKILL), NULL);
}

int command_send_input(const Workspace *workspace, const char *id, const char *text, bool closes) {
        auto_json json_t *process = json_pack("{ss}", "process_id", id);
        Caller *caller = workspace->caller;
        auto_buffer Buffer data = {};
        Uuid once = uuid_new();

        int r = process ? buffer_append_text(&data, text) : -ENOMEM;
        if (r >= 0)
                r = workspace_enter(workspace);
        if (r >= 0 && data.size > 0)
                r = input_send(caller, &workspace->sandbox, process, &once, &data);
        if (r == -EAGAIN)
                return fail(&caller->fault, FAULT_PRECONDITION,
                            "the command has not read its earlier input, so none of this was sent");
        if (r >= 0 && closes)
                r = guest_ask(caller, &workspace->sandbox, "input",
                              json_pack("{ss sb}", "process_id", id, "close", true), NULL);
        return r;
}

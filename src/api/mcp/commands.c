/* commands.c: the tools that run, poll, feed and kill a guest's commands. */
#include "api/mcp/exchange.h"
#include "api/mcp/tools.h"
#include "lib/service/workspace/command.h"

#define TIMEOUT_DEFAULT (10 * MINUTE)
#define POLL_WAIT_DEFAULT (10 * SEC)

/* The agent reports the exit within 10 s, even if some process will not die. */
#define KILL_WAIT (15 * SEC)

#define EXCERPT_INIT { .head_max = 4 * KIB, .tail_max = 12 * KIB }
#define REPORT_INIT { .out = EXCERPT_INIT, .err = EXCERPT_INIT }

static usec_t seconds_or(const ToolCall *tool, const char *name, usec_t fallback) {
        return field(tool->arguments, name) ? field_int(tool->arguments, name) * SEC : fallback;
}

static json_t *render_report(const CommandReport *report) {
        json_t *state = report->status ? json_pack("{si ss}", "exit_code", report->exit_code, "status",
                                                   report->status)
                                       : json_pack("{ss ss sI}", "status", "running", "command_id",
                                                   report->id, "cursor", (json_int_t) MAX(report->cursor, 0));

        return json_merge(state, json_pack("{so so sb}", "stdout", excerpt_to_json(&report->out), "stderr",
                                           excerpt_to_json(&report->err), "truncated",
                                           command_report_is_cut(report)));
}

int tool_run_command(const ToolCall *tool, json_t **ret) {
        bool is_background = field_bool(tool->arguments, "background");
        usec_t timeout = seconds_or(tool, "timeout_seconds", is_background ? 0 : TIMEOUT_DEFAULT);
        const char *given_cwd = field_text(tool->arguments, "cwd");
        auto_command_report CommandReport report = REPORT_INIT;
        auto_json json_t *cwd = NULL;

        /* Not every client that asks for progress waits longer for it, so the default is the same for all. */
        usec_t wait = seconds_or(tool, "wait_seconds", is_background ? 0 : CALL_TIME);

        int r = given_cwd ? workspace_resolve(&tool->workspace, "cwd", given_cwd, &cwd) : 0;
        if (r >= 0)
                r = command_run(&tool->workspace,
                                json_pack("{s[sssO] sO* sI sb}", "command", "/bin/bash", "-l", "-c",
                                          field(tool->arguments, "command"), "cwd", cwd, "timeout_usec",
                                          (json_int_t) timeout, "stdin", is_background),
                                wait, &report);
        if (r >= 0)
                *ret = render_report(&report);
        return r;
}

static int poll_for(const ToolCall *tool, usec_t wait, json_t **ret) {
        auto_command_report CommandReport report = REPORT_INIT;

        int r = command_poll(&tool->workspace, field_text(tool->arguments, "command_id"),
                             field_int(tool->arguments, "cursor"), wait, &report);
        if (r >= 0)
                *ret = render_report(&report);
        return r;
}

int tool_poll_command(const ToolCall *tool, json_t **ret) {
        return poll_for(tool, seconds_or(tool, "wait_seconds", POLL_WAIT_DEFAULT), ret);
}

int tool_send_input(const ToolCall *tool, json_t **ret) {
        const char *text = field_text_or(tool->arguments, "text", "");

        int r = command_send_input(&tool->workspace, field_text(tool->arguments, "command_id"), text,
                                   field_bool(tool->arguments, "close"));
        if (r >= 0)
                *ret = json_pack("{sI}", "bytes_sent", (json_int_t) strlen(text));
        return r;
}

int tool_kill_command(const ToolCall *tool, json_t **ret) {
        int r = command_kill(&tool->workspace, field_text(tool->arguments, "command_id"));

        return r < 0 ? r : poll_for(tool, KILL_WAIT, ret);
}

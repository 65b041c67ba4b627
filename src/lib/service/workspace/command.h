/* command.h: commands that are followed for a while and then left to run, so that a later call can poll them.
 * The host keeps nothing between the calls, because the agent has each command's output and its result. */
#pragma once

#include "lib/service/workspace/workspace.h"
#include "lib/task/budget.h"

/* The beginning and the end of a stream. Set the two sizes, and leave the rest zero. */
typedef struct Excerpt {
        size_t head_max, tail_max;
        Buffer head, tail;
        int64_t left_out;
} Excerpt;

int excerpt_add(Excerpt *excerpt, const char *data, size_t size);
/* A string that says where bytes were left out, and how many. */
json_t *excerpt_to_json(const Excerpt *excerpt);

/* What one call has seen of a command. If out keeps no tail, the call stops as soon as its head overflows. */
typedef struct CommandReport {
        Excerpt out, err;
        char id[48];
        const char *status; /* As in CommandEvent, or NULL while the command runs. */
        int exit_code;
        int64_t cursor; /* The position in the output from which the next poll goes on. */
        bool has_gap;   /* The guest had dropped some of the output. */
        Charge charge;
} CommandReport;

void command_report_done(CommandReport *report);
#define auto_command_report auto_cleanup(command_report_done)

static inline bool command_report_is_cut(const CommandReport *report) {
        return report->has_gap || report->out.left_out > 0 || report->err.left_out > 0;
}

/* Starts a command, and follows it until it ends, the wait is over or the workspace's deadline has come. A
 * cancellation kills it. Consumes start, which is the agent's: see docs/agent-protocol.md. */
int command_run(const Workspace *workspace, json_t *start, usec_t wait, CommandReport *report);

/* Follows a command from that cursor in the same way, but a cancellation leaves it running. */
int command_poll(const Workspace *workspace, const char *id, int64_t cursor, usec_t wait,
                 CommandReport *report);

/* Kills the command with all that it has started. */
int command_kill(const Workspace *workspace, const char *id);

/* Sends the text, which may be empty, to the command's standard input, and then closes that if asked to. */
int command_send_input(const Workspace *workspace, const char *id, const char *text, bool closes);

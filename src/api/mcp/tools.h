/* tools.h: what a model can do. tools.json describes each tool, and checks its arguments. No result is large.
 */
#pragma once

#include "api/router/call.h"
#include "lib/service/workspace/workspace.h"

#define DEFAULT_TEMPLATE "seed"

typedef struct ToolCall {
        Call *call;
        json_t *arguments;
        Workspace workspace;
} ToolCall;

/* When a tool runs, its arguments have been checked, its action is authorized, and the workspace has the
 * sandbox that the arguments name. The result is an object. */
typedef int ToolFunction(const ToolCall *tool, json_t **ret);

typedef struct Tool {
        const char *name;
        Action action;
        ToolFunction *run;
} Tool;

/* Borrowed: "instructions" and "tools". NULL if they cannot be loaded. */
const json_t *tools_describe(void);

const Tool *tool_find(const char *name);

/* Takes a call whose arguments are as the client sent them, or NULL, and whose workspace has no sandbox yet.
 */
int tool_run(const Tool *tool, ToolCall *tool_call, json_t **ret);

/* sandboxes.c */
ToolFunction tool_create_sandbox, tool_list_sandboxes, tool_checkpoint_sandbox, tool_rollback_sandbox,
        tool_fork_sandbox, tool_delete_sandbox, tool_expose_port;

/* commands.c */
ToolFunction tool_run_command, tool_poll_command, tool_send_input, tool_kill_command;

/* files.c */
ToolFunction tool_read_file, tool_write_file, tool_edit_file, tool_list_files, tool_search_files,
        tool_diff_files;

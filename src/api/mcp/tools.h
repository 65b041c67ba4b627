/* tools.h: what a model can do. tools.json describes each tool, and checks its arguments. No result is large.
 */
#pragma once

#include "api/router/call.h"

typedef struct Tool Tool;

/* Borrowed: "instructions" and "tools". NULL if they cannot be loaded. */
const json_t *tools_describe(void);

const Tool *tool_find(const char *name);

/* The arguments may be NULL. The result is an object. */
int tool_run(const Tool *tool, Call *call, json_t *arguments, json_t **ret);

/* The tools themselves. When one runs, its arguments have been checked, its action is authorized, and the
 * call has the sandbox that the arguments name. */
typedef int ToolFunction(Call *call, const json_t *arguments, json_t **ret);

/* sandboxes.c */
ToolFunction tool_create_sandbox, tool_list_sandboxes, tool_checkpoint_sandbox, tool_rollback_sandbox,
        tool_fork_sandbox, tool_delete_sandbox;

/* guest.c */
ToolFunction tool_run_command, tool_read_file, tool_write_file, tool_list_files, tool_expose_port;

/* tools.h: what a model can do. tools.json describes each tool, and checks its arguments. No result is large.
 */
#pragma once

#include "api/native/call.h"

typedef struct Tool Tool;

/* Borrowed: "instructions" and "tools". NULL if they cannot be loaded. */
const json_t *tools_describe(void);

const Tool *tool_find(const char *name);

/* The arguments may be NULL. The result is an object. */
int tool_run(const Tool *tool, Call *call, json_t *arguments, json_t **ret);

/* guest.c */
int tool_run_command(Call *call, const json_t *arguments, json_t **ret);
int tool_read_file(Call *call, const json_t *arguments, json_t **ret);

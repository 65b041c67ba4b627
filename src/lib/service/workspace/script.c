/* script.c: builds and runs the commands of the node's own scripts. */
#include "lib/service/workspace/script.h"

#define ERRORS_SIZE (2 * KIB)

/* The guest ends a script by itself this long after the deadline, in case the host has gone. */
#define TIMEOUT_MARGIN (10 * SEC)

json_t *script_command(const char *script, json_t *arguments) {
        auto_json json_t *owned = arguments, *command = json_pack("[ssss]", "/bin/sh", "-c", script, "sh");

        return json_array_extend(command, owned) < 0 ? NULL : TAKE_PTR(command);
}

json_t *find_skipping(const json_t *names) {
        /* No file has an empty name, so the list needs no case for its first name, or for having none. */
        auto_json json_t *expression = json_pack("[sss]", "(", "-name", ""),
                         *end = json_pack("[sss]", ")", "-prune", "-o");

        for_each_item(name, names) {
                auto_json json_t *test = json_pack("[ssO]", "-o", "-name", name);

                if (json_array_extend(expression, test) < 0)
                        return NULL;
        }
        return json_array_extend(expression, end) < 0 ? NULL : TAKE_PTR(expression);
}

int script_run(const Workspace *workspace, json_t *command, const char *cwd, size_t max,
               CommandReport *report) {
        usec_t wait = MAX(workspace->deadline - monotonic(), 0);
        json_int_t timeout = wait + TIMEOUT_MARGIN;
        const Buffer *errors = &report->err.head;

        *report = (CommandReport) { .out.head_max = max, .err.head_max = ERRORS_SIZE };
        int r = command_run(workspace,
                            json_pack("{so ss* sI}", "command", command, "cwd", cwd, "timeout_usec", timeout),
                            wait, report);
        if (r < 0)
                return r;
        if (!report->status)
                return command_kill(workspace, report->id);
        if (report->exit_code == 0)
                return 0;

        if (errors->size == 0)
                return fail(&workspace->caller->fault, FAULT_PRECONDITION,
                            "a program in the sandbox ended with exit code %d", report->exit_code);
        return fail(&workspace->caller->fault, FAULT_PRECONDITION, "%.*s",
                    (int) errors->size - (buffer_data(errors)[errors->size - 1] == '\n'),
                    buffer_data(errors));
}

json_t *script_warnings(const CommandReport *report) {
        return report->err.head.size > 0 ? excerpt_to_json(&report->err) : NULL;
}

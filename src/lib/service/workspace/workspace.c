/* workspace.c: the working directory, and the checks that come before work in a sandbox. */
#include "lib/service/workspace/workspace.h"

#include "lib/service/guest/files.h"

int workspace_check(const Workspace *workspace) {
        if (workspace->is_cancelled(workspace->userdata))
                return fail(&workspace->caller->fault, FAULT_CONFLICT, "the call was cancelled");
        return 0;
}

int workspace_enter(const Workspace *workspace) {
        auto_sandbox Sandbox sandbox = {};

        int r = sandbox_await_running(workspace->caller, &workspace->sandbox, USE_ACCESS, &sandbox);
        return r < 0 ? r : workspace_check(workspace);
}

/* The agent starts a command in the home directory if the template's directory has been removed. */
static int directory_exists(const Workspace *workspace, const char *path) {
        Caller *caller = workspace->caller;
        auto_json json_t *reply = NULL;

        int r = guest_ask(caller, &workspace->sandbox, "stat", json_pack("{ss}", "path", path), &reply);
        if (r < 0 &&
            !STR_IN_SET(fault_detail(&caller->fault, "reason"), "no_such_path", "not_directory", "denied"))
                return r;

        const json_t *entry = field(reply, "entry");
        caller->fault = (Fault) {};
        return field_is(field(entry, "resolved") ?: entry, "type", "directory");
}

int workspace_resolve(const Workspace *workspace, const char *name, const char *path, json_t **ret) {
        bool is_relative = path[0] != '/' && !streq(path, "~") && !startswith(path, "~/");
        auto_sandbox Sandbox sandbox = {};

        int r = sandbox_load(workspace->caller, &workspace->sandbox, &sandbox);
        if (r >= 0)
                r = guest_check_path(workspace->caller, name, path);
        if (r < 0)
                return r;

        const char *directory = field_text(sandbox.manifest, "workdir");
        r = is_relative && directory ? directory_exists(workspace, directory) : 0;
        if (r < 0)
                return r;

        *ret = r > 0 ? json_pack("s++", directory, streq(directory, "/") ? "" : "/", path)
                     : json_string(path);
        return *ret ? 0 : -ENOMEM;
}

int workspace_read(const Workspace *workspace, const json_t *path, size_t max, Buffer *ret) {
        auto_channel Channel channel = CHANNEL_INIT;

        int r = channel_open(&channel, workspace->caller, &workspace->sandbox, "read",
                             json_pack("{sO sI}", "path", path, "length", (json_int_t) max + 1));
        if (r >= 0)
                r = channel_collect(&channel, max + 1, ret);
        if (r >= 0 && ret->size > max)
                return fail(&workspace->caller->fault, FAULT_TOO_LARGE, "the file is larger than %zu MiB",
                            max / MIB);
        return r;
}

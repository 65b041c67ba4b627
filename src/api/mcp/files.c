/* files.c: the tools for a guest's files. They keep no more of what a guest sends than a model can use. */
#include <limits.h>

#include "api/mcp/tools.h"
#include "api/router/id.h"
#include "api/transfer/files.h"
#include "lib/service/guest/files.h"
#include "lib/service/workspace/diff.h"
#include "lib/service/workspace/edit.h"
#include "lib/service/workspace/search.h"

#define ENTRIES_SHOWN_MAX 200
#define READ_SIZE (32 * KIB)
#define UTF8_CONTINUATIONS_MAX 3

static const char *given_path(const ToolCall *tool) {
        return field_text_or(tool->arguments, "path", ".");
}

int tool_read_file(const ToolCall *tool, json_t **ret) {
        int64_t offset = field_int(tool->arguments, "offset");
        const Workspace *workspace = &tool->workspace;
        auto_channel Channel channel = CHANNEL_INIT;
        auto_json json_t *path = NULL;
        auto_buffer Buffer data = {};

        /* One byte more shows whether there is more. */
        int r = workspace_resolve(workspace, "path", given_path(tool), &path);
        if (r >= 0)
                r = channel_open(&channel, workspace->caller, &workspace->sandbox, "read",
                                 json_pack("{sO sI sI}", "path", path, "offset", (json_int_t) offset,
                                           "length", (json_int_t) READ_SIZE + 1));
        if (r >= 0)
                r = channel_collect(&channel, READ_SIZE + 1, &data);
        if (r < 0)
                return r;

        const char *bytes = buffer_data(&data);
        size_t size = MIN(data.size, READ_SIZE);
        if (memchr(bytes, '\0', size))
                return fail(&workspace->caller->fault, FAULT_INVALID,
                            "that is no text file; look at it with run_command and od or base64");

        /* The piece ends before a character that it would cut in two. */
        while (size < data.size && size > READ_SIZE - UTF8_CONTINUATIONS_MAX && (bytes[size] & 0xc0) == 0x80)
                size--;
        *ret = json_pack("{so so*}", "content", json_text_lossy(bytes, size), "next_offset",
                         size < data.size ? json_integer(offset + (int64_t) size) : NULL);
        return 0;
}

int tool_write_file(const ToolCall *tool, json_t **ret) {
        const Workspace *workspace = &tool->workspace;
        auto_json json_t *path = NULL;
        auto_buffer Buffer data = {};

        int r = workspace_resolve(workspace, "path", given_path(tool), &path);
        if (r >= 0)
                r = buffer_append_text(&data, field_text(tool->arguments, "content"));
        if (r >= 0)
                r = workspace_enter(workspace);
        if (r >= 0)
                r = guest_write_file(workspace->caller, &workspace->sandbox,
                                     json_pack("{sO sb}", "path", path, "parents", true), &data);
        if (r >= 0)
                *ret = json_pack("{sI}", "bytes_written", (json_int_t) data.size);
        return r;
}

int tool_edit_file(const ToolCall *tool, json_t **ret) {
        const Edit edit = { .old_text = field_text(tool->arguments, "old_text"),
                            .new_text = field_text(tool->arguments, "new_text"),
                            .replaces_all = field_bool(tool->arguments, "replace_all") };
        EditResult result = {};

        int r = workspace_edit(&tool->workspace, given_path(tool), &edit, &result);
        if (r >= 0)
                *ret = json_pack("{sI sI}", "replacements", (json_int_t) result.replacements, "line",
                                 (json_int_t) result.line);
        return r;
}

static int add_entry(const json_t *entry, void *entries) {
        const char *name = entry_name(entry), *type = field_text(entry, "type");

        if (json_array_size(entries) == ENTRIES_SHOWN_MAX)
                return -E2BIG;

        json_t *shown =
                json_pack("{so ss sI}", "name", json_text_lossy(name, strnlen(name, NAME_MAX)), "file_type",
                          STR_IN_SET(type, "file", "directory", "symlink") ? type : "other", "size_bytes",
                          (json_int_t) field_int(entry, "size"));
        return json_array_append_new(entries, shown) < 0 ? -ENOMEM : 0;
}

int tool_list_files(const ToolCall *tool, json_t **ret) {
        auto_json json_t *entries = json_array(), *path = NULL;
        const Workspace *workspace = &tool->workspace;
        auto_channel Channel channel = CHANNEL_INIT;

        int r = workspace_resolve(workspace, "path", given_path(tool), &path);
        if (r >= 0)
                r = guest_list_directory(&channel, workspace->caller, &workspace->sandbox,
                                         json_pack("{sO si}", "path", path, "depth", 1), add_entry, entries);
        if (r >= 0 || r == -E2BIG)
                *ret = json_pack("{sO sb}", "entries", entries, "truncated", r == -E2BIG);
        return r == -E2BIG ? 0 : r;
}

static json_t *excluded_names(const ToolCall *tool) {
        return json_incref(field(tool->arguments, "exclude")) ?: json_pack("[ss]", ".git", "node_modules");
}

int tool_search_files(const ToolCall *tool, json_t **ret) {
        const json_t *arguments = tool->arguments;
        auto_json json_t *exclude = excluded_names(tool);
        const Search search = { .path = given_path(tool),
                                .pattern = field_text(arguments, "pattern"),
                                .glob = field_text(arguments, "glob"),
                                .exclude = exclude,
                                .is_literal = field_bool(arguments, "literal"),
                                .ignores_case = field_bool(arguments, "ignore_case"),
                                .context = (int) field_int(arguments, "context") };

        /* grep would take each line for a pattern of its own, and an empty one matches everything. */
        if (search.pattern && strchr(search.pattern, '\n'))
                return fail_field(&tool->workspace.caller->fault, FAULT_INVALID, "pattern",
                                  "pattern must be one line, since each line of a file is matched by itself");
        return workspace_search(&tool->workspace, &search, ret);
}

int tool_diff_files(const ToolCall *tool, json_t **ret) {
        auto_json json_t *exclude = excluded_names(tool);
        const DiffRequest request = { .checkpoint =
                                              checkpoint_reference(field_text(tool->arguments, "checkpoint")),
                                      .path = given_path(tool),
                                      .exclude = exclude };

        int r = workspace_diff(&tool->workspace, &request, ret);
        return r < 0 ? r : json_object_set(*ret, "excluded", exclude) < 0 ? -ENOMEM : 0;
}

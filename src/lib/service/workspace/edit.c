/* edit.c: finds and replaces an edit's text, and writes the file back. */
#include "lib/service/workspace/edit.h"

#include "lib/service/guest/files.h"

/* The offset of the first match from there on, or -1. */
static ssize_t find(const Buffer *text, size_t from, const Buffer *wanted) {
        const char *match =
                memmem(buffer_data(text) + from, text->size - from, buffer_data(wanted), wanted->size);

        return match ? match - buffer_data(text) : -1;
}

static size_t line_at(const Buffer *text, ssize_t offset) {
        size_t line = 1;

        for (ssize_t i = 0; i < offset; i++)
                line += buffer_data(text)[i] == '\n';
        return line;
}

static bool is_bare_newline(const char *text, size_t i) {
        return text[i] == '\n' && (i == 0 || text[i - 1] != '\r');
}

static bool ends_all_lines_with_crlf(const Buffer *text) {
        for (size_t i = 0; i < text->size; i++)
                if (is_bare_newline(buffer_data(text), i))
                        return false;
        return memchr(buffer_data(text), '\n', text->size);
}

static int copy_text(const char *text, bool uses_crlf, Buffer *out) {
        int r = 0;

        buffer_done(out);
        for (size_t i = 0; r >= 0 && text[i]; i++)
                r = uses_crlf && is_bare_newline(text, i) ? buffer_append_text(out, "\r\n")
                                                          : buffer_append(out, text + i, 1);
        return r;
}

/* A file with both kinds of ending is searched for the text as it was given, and then for that with CRLF. */
static int match_line_endings(const Edit *edit, const Buffer *text, Buffer *old, Buffer *new) {
        int r = copy_text(edit->old_text, false, old);
        bool uses_crlf = ends_all_lines_with_crlf(text) || find(text, 0, old) < 0;

        if (r >= 0 && uses_crlf)
                r = copy_text(edit->old_text, true, old);
        return r < 0 ? r : copy_text(edit->new_text, uses_crlf, new);
}

static int replace_each(const Buffer *text, const Buffer *old, const Buffer *new, Buffer *out,
                        size_t *count) {
        size_t done = 0;
        int r = 0;

        for (ssize_t at; r >= 0 && out->size <= EDITED_FILE_MAX && (at = find(text, done, old)) >= 0;
             (*count)++) {
                r = buffer_append(out, buffer_data(text) + done, (size_t) at - done);
                if (r >= 0)
                        r = buffer_append(out, buffer_data(new), new->size);
                done = (size_t) at + old->size;
        }
        return r < 0 ? r : buffer_append(out, buffer_data(text) + done, text->size - done);
}

int edit_apply(const Edit *edit, const Buffer *text, Buffer *out, EditResult *ret, Fault *fault) {
        auto_buffer Buffer old = {}, new = {};
        size_t count = 0;

        int r = match_line_endings(edit, text, &old, &new);
        if (r < 0)
                return r;

        ssize_t first = find(text, 0, &old);
        if (first < 0)
                return fail_field(fault, FAULT_CONFLICT, "old_text", "old_text is not in the file; %s",
                                  strstr(edit->old_text, "\xef\xbf\xbd")
                                          ? "leave out U+FFFD, which stands for a byte that is not UTF-8"
                                          : "it must match exactly, with its spaces and tabs");

        /* A second match that overlaps the first leaves as much doubt as any other. */
        ssize_t second = edit->replaces_all ? -1 : find(text, (size_t) first + 1, &old);
        if (second >= 0)
                return fail_field(fault, FAULT_CONFLICT, "old_text",
                                  "old_text is in the file more than once, first at lines %zu and %zu; "
                                  "add some of the text around it, or set replace_all",
                                  line_at(text, first), line_at(text, second));

        r = replace_each(text, &old, &new, out, &count);
        if (r < 0)
                return r;
        if (out->size > EDITED_FILE_MAX)
                return fail(fault, FAULT_TOO_LARGE, "the file would be larger than %zu MiB",
                            EDITED_FILE_MAX / MIB);

        *ret = (EditResult) { count, line_at(text, first) };
        return 0;
}

int workspace_edit(const Workspace *workspace, const char *path, const Edit *edit, EditResult *ret) {
        const char *lock_name = FORMAT("edit %s", workspace->sandbox.text);
        auto_buffer Buffer text = {}, edited = {};
        Caller *caller = workspace->caller;
        auto_json json_t *resolved = NULL;
        auto_charge Charge charge = {};
        auto_waiter Waiter lock = {};

        int r = workspace_resolve(workspace, "path", path, &resolved);
        if (r < 0)
                return r;

        /* Models send several edits of one file at once, and each must see the one before it. */
        waiter_lock(&lock, &caller->service->locks, lock_name);
        r = charge_resize(&charge, 2 * EDITED_FILE_MAX);
        if (r >= 0)
                r = workspace_read(workspace, resolved, EDITED_FILE_MAX, &text);
        if (r >= 0)
                r = edit_apply(edit, &text, &edited, ret, &caller->fault);
        if (r >= 0)
                r = workspace_check(workspace);
        return r < 0 ? r
                     : guest_write_file(caller, &workspace->sandbox, json_pack("{sO}", "path", resolved),
                                        &edited);
}

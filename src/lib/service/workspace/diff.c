/* diff.c: compares a sandbox's files with those of a checkpoint.
 *
 * The host never mounts a guest's disk, so only a VM can read a checkpoint's files. A hidden helper boots
 * from the checkpoint's disk for the length of the call. It has neither the checkpoint's processes nor the
 * template's apps, which could change the files. It has no network either, since the programs on that disk
 * are the tenant's. The same script lists the tree in both VMs, and the host compares the lists. Each changed
 * text file is then copied into the helper, whose diff makes the patch.
 *
 * So the sandbox itself is only read, and any checkpoint will do, whoever made it. A helper is not among the
 * sandboxes that a key or an organization may have, but it takes memory, so a key has one at a time. */
#include "lib/service/workspace/diff.h"

#include <sys/stat.h>

#include "lib/model/idle_policy.h"
#include "lib/service/guest/files.h"
#include "lib/service/sandbox/capture.h"
#include "lib/service/sandbox/checkpoints.h"
#include "lib/service/sandbox/create.h"
#include "lib/service/workspace/script.h"
#include "lib/service/workspace/tree.h"

#define LISTING_MAX (16 * MIB)
#define FILES_SHOWN_MAX 200
#define FILES_SIZE_MAX (32 * KIB) /* For the paths and targets of those that are shown. */
#define COMPARED_FILE_MAX MIB
#define PATCHES_MAX (32 * KIB)
#define PATCH_MAX (PATCHES_MAX / 2) /* So that one generated file does not crowd out all the others. */

/* This removes a helper whose call did not live to do so. */
#define HELPER_IDLE_TIME (2 * MINUTE)

#define COPY_PATH "/dev/shm/space-diff"

/* diff exits with 1 when the files differ. */
static const char patch_script[] = SCRIPT_NEEDS("diff") "diff -u -L \"$1\" -L \"$2\" \"$3\" \"$4\"\n"
                                                        "[ $? -le 1 ]\n";

/* The files at one of the two moments. */
typedef struct Side {
        Workspace workspace;
        CommandReport listing;
        Tree tree;
        Charge charge; /* For the tree. */
} Side;

typedef struct Comparison {
        const DiffRequest *request;
        json_t *top; /* The request's path, from the home directory or absolute. */
        Side before, after;
        Caller node; /* It owns the helper. */

        size_t count, files_size;
        json_t *files;
        Buffer patches;
        bool is_cut;
} Comparison;

static void side_done(Side *side) {
        tree_done(&side->tree);
        command_report_done(&side->listing);
        charge_release(&side->charge);
}

static void comparison_done(Comparison *comparison) {
        side_done(&comparison->before);
        side_done(&comparison->after);
        json_decref(comparison->top);
        json_decref(comparison->files);
        buffer_done(&comparison->patches);
}

static int find_top(Comparison *comparison) {
        auto_json json_t *resolved = NULL;

        int r = workspace_resolve(&comparison->after.workspace, "path", comparison->request->path, &resolved);
        if (r < 0)
                return r;

        const char *path = json_string_value(resolved);
        comparison->top = streq(path, "~") || startswith(path, "~/")
                                  ? json_pack("s+", ".", path + 1)
                                  : json_pack("s+", path[0] == '/' ? "" : "./", path);
        return comparison->top ? 0 : -ENOMEM;
}

static int list_side(const Comparison *comparison, Side *side) {
        Fault *fault = &side->workspace.caller->fault;

        int r = script_run(
                &side->workspace,
                tree_command(json_string_value(comparison->top), "/", comparison->request->exclude), "~",
                LISTING_MAX, &side->listing);
        if (r < 0)
                return r;

        r = !side->listing.status || side->listing.out.left_out > 0
                    ? -E2BIG
                    : tree_parse(&side->listing.out.head, &side->tree);
        if (r == -E2BIG)
                return fail(
                        fault, FAULT_TOO_LARGE,
                        "the files are too many or too large to compare in one call; give a narrower path, or exclude more");
        if (r == -EBADMSG)
                return fail(fault, FAULT_PRECONDITION,
                            "the sandbox's stat or sha256sum gave unexpected output");
        return r < 0 ? r : charge_resize(&side->charge, 2 * side->tree.count * sizeof(TreeFile));
}

/* No transaction holds the checkpoint. If it is deleted before the helper has it, the boot fails. */
static int describe_helper(const Comparison *comparison, SandboxSpec *spec) {
        const Workspace *workspace = &comparison->after.workspace;
        auto_json json_t *checkpoint = NULL;
        auto_sandbox Sandbox source = {};
        Uuid capture;

        int r = sandbox_load(workspace->caller, &workspace->sandbox, &source);
        if (r >= 0)
                r = checkpoint_hold(workspace->caller, &workspace->sandbox, comparison->request->checkpoint,
                                    &checkpoint);
        if (r >= 0)
                r = uuid_parse(field_text(checkpoint, "id"), &capture);
        if (r < 0)
                return r;

        source.shape = (Shape) { .vcpu = 1,
                                 .memory_mib = DEFAULT_MEMORY_MIB,
                                 .disk_mib = shape_of(field(checkpoint, "shape")).disk_mib };
        spec_own(spec, json_incref(source.row));
        spec->template = source.template;
        spec->template_digest = source.template_digest;
        spec->manifest = spec_own(spec, manifest_of_capture(&source, &capture, false));
        json_object_del(spec->manifest, "apps");
        spec->resources = spec_own(spec, shape_to_json(source.shape));
        spec->network_policy = spec_own(spec, json_pack("{s{ss}}", "egress", "default_action", "deny"));
        spec->auto_lifecycle = spec_own(spec, idle_policy_from_shorthand(HELPER_IDLE_TIME, "delete"));
        return spec->is_out_of_memory ? -ENOMEM : 0;
}

static int start_helper(Comparison *comparison, const SandboxSpec *spec) {
        Workspace *helper = &comparison->before.workspace;
        auto_operation Operation operation = {};
        Caller *node = &comparison->node;

        int r = sandbox_create(node, spec, NULL, &operation);
        if (r >= 0)
                r = operation_await(node, &operation.id, helper->deadline, &operation);
        if (r < 0)
                return r;

        helper->sandbox = operation.sandbox;
        if (!operation_has_ended(&operation))
                return fail(&node->fault, FAULT_NOT_READY, "its disk did not boot in time; try again");
        if (operation.state != OPERATION_SUCCEEDED)
                return fail(&node->fault, FAULT_RUNTIME, "%s",
                            operation.error_message ?: "its disk did not boot");
        return 0;
}

/* It waits for the end, so that the helper's memory is free for the caller's next call. */
static void delete_helper(const Comparison *comparison) {
        const Workspace *helper = &comparison->before.workspace;
        Caller node = internal_caller(&comparison->node);
        auto_operation Operation operation = {};
        Uuid id;

        if (helper->sandbox.text[0] && sandbox_enqueue(&node, &helper->sandbox, VERB_DELETE, NULL, &id) >= 0)
                (void) operation_await(&node, &id, helper->deadline, &operation);
}

/* The path as the caller would write it, since it begins as the request's does. */
static json_t *shown_path(const Comparison *comparison, const TreeFile *file) {
        const char *below = startswith(file->path, json_string_value(comparison->top)) ?: file->path;
        auto_buffer Buffer path = {};

        if (buffer_printf(&path, "%s%s", comparison->request->path, below) < 0)
                return NULL;

        const char *shown = startswith(buffer_data(&path), "./") ?: buffer_data(&path);
        return json_text_lossy(shown, strlen(shown));
}

static json_t *describe_change(TreeChange change, json_t *path) {
        const TreeFile *before = change.before, *after = change.after;
        const char *target = after && S_ISLNK(after->mode) ? after->contents : NULL;
        bool is_modified = before && after;

        return json_pack("{sO ss so* so* so*}", "path", path, "change",
                         is_modified ? "modified"
                         : after     ? "added"
                                     : "deleted",
                         "mode",
                         is_modified && before->mode != after->mode
                                 ? json_sprintf("%o -> %o", before->mode, after->mode)
                                 : NULL,
                         "owner",
                         is_modified && !streq(before->owner, after->owner)
                                 ? json_sprintf("%s -> %s", before->owner, after->owner)
                                 : NULL,
                         "link_target", target ? json_text_lossy(target, strlen(target)) : NULL);
}

/* Returns 0 if the file has gone or grown since it was listed. */
static int copy_to_helper(Comparison *comparison, const json_t *path) {
        const Workspace *from = &comparison->after.workspace, *to = &comparison->before.workspace;
        Fault *fault = &from->caller->fault;
        auto_buffer Buffer contents = {};
        auto_charge Charge charge = {};

        int r = charge_resize(&charge, COMPARED_FILE_MAX);
        if (r >= 0)
                r = workspace_read(from, path, COMPARED_FILE_MAX, &contents);
        if (r < 0 &&
            (fault->kind == FAULT_TOO_LARGE || streq(fault_detail(fault, "reason"), "no_such_path"))) {
                *fault = (Fault) {};
                return 0;
        }
        if (r >= 0)
                r = guest_write_file(to->caller, &to->sandbox, json_pack("{ss}", "path", COPY_PATH),
                                     &contents);
        return r < 0 ? r : 1;
}

static bool can_compare(const TreeFile *file) {
        return !file || (file->contents && file->size <= (int64_t) COMPARED_FILE_MAX);
}

static json_t *patch_label(const TreeFile *file, const char *prefix, const char *shown) {
        return file ? json_pack("s+", prefix, startswith(shown, "/") ?: shown) : json_string("/dev/null");
}

/* Takes regular files only. Returns 1 if the whole patch was added, or else 0. */
static int add_patch(Comparison *comparison, TreeChange change, const char *shown) {
        size_t room = PATCHES_MAX - MIN(comparison->patches.size, PATCHES_MAX);
        const Workspace *helper = &comparison->before.workspace;
        auto_command_report CommandReport patch = {};

        /* The agent can be given only a path that is UTF-8. */
        auto_json json_t *path = json_string((change.after ?: change.before)->path);
        if (!path || room == 0 || !can_compare(change.before) || !can_compare(change.after) ||
            monotonic() >= helper->deadline)
                return 0;

        int r = change.after ? copy_to_helper(comparison, path) : 1;
        if (r <= 0)
                return r;

        json_t *arguments = json_pack(
                "[ooss]", patch_label(change.before, "a/", shown), patch_label(change.after, "b/", shown),
                change.before ? change.before->path : "/dev/null", change.after ? COPY_PATH : "/dev/null");
        r = script_run(helper, script_command(patch_script, arguments), "~", MIN(room, PATCH_MAX), &patch);

        bool is_whole = patch.status && patch.out.left_out == 0;
        if (r >= 0)
                r = buffer_append(&comparison->patches, buffer_data(&patch.out.head), patch.out.head.size);
        if (r >= 0 && !is_whole)
                r = buffer_append_text(&comparison->patches,
                                       "\n[the rest of this file's diff is left out]\n");
        return r < 0 ? r : is_whole;
}

static const TreeFile *if_regular(const TreeFile *file) {
        return file && S_ISREG(file->mode) ? file : NULL;
}

static int add_change(TreeChange change, void *userdata) {
        Comparison *comparison = userdata;

        if (++comparison->count > FILES_SHOWN_MAX) {
                comparison->is_cut = true;
                return 0;
        }

        auto_json json_t *path = shown_path(comparison, change.after ?: change.before),
                         *entry = describe_change(change, path);
        if (!entry)
                return -ENOMEM;

        comparison->files_size += json_dumpb(entry, NULL, 0, JSON_COMPACT);
        if (comparison->files_size > FILES_SIZE_MAX) {
                comparison->is_cut = true;
                return 0;
        }

        TreeChange text = { if_regular(change.before), if_regular(change.after) };
        int r = (text.before || text.after) && tree_change_alters_contents(text)
                        ? add_patch(comparison, text, json_string_value(path))
                        : 1;
        if (r == 0) {
                comparison->is_cut = true;
                json_object_set_new(entry, "diff_left_out", json_true());
        }
        return r < 0 ? r : json_array_append(comparison->files, entry) < 0 ? -ENOMEM : 0;
}

static int compare_with_helper(Comparison *comparison, const SandboxSpec *spec) {
        Caller *caller = comparison->after.workspace.caller;
        const char *lock_name = FORMAT("diff %s", caller->principal.key.text);
        const Fault *fault = &comparison->node.fault;
        auto_waiter Waiter lock;

        waiter_lock(&lock, &caller->service->locks, lock_name);
        int r = workspace_check(&comparison->after.workspace);
        if (r >= 0)
                r = start_helper(comparison, spec);
        if (r >= 0)
                r = list_side(comparison, &comparison->before);
        if (r >= 0)
                r = tree_compare(&comparison->before.tree, &comparison->after.tree, add_change, comparison);
        delete_helper(comparison);

        if (r < 0 && fault->kind != FAULT_NONE)
                return fail(&caller->fault, fault->kind, "cannot read the checkpoint in a VM of its own: %s",
                            fault->message);
        return r;
}

int workspace_diff(const Workspace *workspace, const DiffRequest *request, json_t **ret) {
        auto_cleanup(comparison_done)
                Comparison comparison = { request, .before.workspace = *workspace,
                                          .after.workspace = *workspace,
                                          .node = internal_caller(workspace->caller), .files = json_array() };
        auto_spec SandboxSpec spec = { .kind = SANDBOX_VOLUME };

        comparison.before.workspace.caller = &comparison.node;
        comparison.before.workspace.sandbox = (Uuid) {};

        int r = describe_helper(&comparison, &spec);
        if (r >= 0)
                r = find_top(&comparison);
        if (r >= 0)
                r = list_side(&comparison, &comparison.after);
        if (r >= 0)
                r = compare_with_helper(&comparison, &spec);
        if (r < 0)
                return r;

        json_t *warnings =
                script_warnings(&comparison.after.listing) ?: script_warnings(&comparison.before.listing);
        if (!warnings && comparison.before.tree.count == 0 && comparison.after.tree.count == 0)
                warnings = json_string("there are no files at that path, and the checkpoint has none there");

        *ret = json_pack("{sI sO so sb so*}", "files_changed", (json_int_t) comparison.count, "files",
                         comparison.files, "diff",
                         json_text_lossy(buffer_data(&comparison.patches), comparison.patches.size),
                         "truncated", comparison.is_cut, "warnings", warnings);
        return *ret ? 0 : -ENOMEM;
}

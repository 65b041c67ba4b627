/* imports.c: finds or starts the one build that imports an image, and waits for it. */
#include "lib/service/template/imports.h"

#include "lib/service/template/builds.h"
#include "lib/service/template/templates.h"

#define SHOWN_NAME_MAX 48
#define RECHECK_INTERVAL (10 * SEC)

/* "ghcr.io/acme/task:7" becomes "image-task-7-" and 16 digits of a hash. */
static Name name_of(const char *image) {
        char *shown = FORMAT("%.*s", SHOWN_NAME_MAX, startswith(strrchr(image, '/'), "/") ?: image);
        Name name;

        for (char *next = shown; *next; next++)
                if (!strchr(LETTERS DIGITS "._", *next))
                        *next = '-';
        text_set(name.text, "image-%s-%.16s", shown, sha256_hex(image, strlen(image)).text);
        return name;
}

static int start_build(Caller *caller, const char *image, const json_t *login, const json_t *resources,
                       Import *import) {
        auto_json json_t *recipe =
                                 json_pack("{s[{ss ss ss+}] sb sO*}", "steps", "type", "from", "image", image,
                                           "label", "FROM ", image, "is_import", true, "login", login),
                         *tags = json_pack("[s]", "latest"),
                         *size = json_pack("{sO*}", "disk_mib",
                                           field_int(resources, "disk_mib") > DEFAULT_BUILD_DISK_MIB
                                                   ? field(resources, "disk_mib")
                                                   : NULL);

        return recipe && tags && size
                       ? build_submit_import(caller,
                                             &(NewBuild) { import->template.text, tags, .resources = size },
                                             image, recipe, &import->build)
                       : -ENOMEM;
}

int import_begin(Caller *caller, const char *image, const json_t *login, const json_t *resources,
                 Import *ret) {
        /* A pull leaves the node, whatever network the key's sandboxes are bound to. */
        if (caller->principal.is_bounded)
                return fail_field(&caller->fault, FAULT_FORBIDDEN, "image",
                                  "a bounded key can use only templates; build one from the image");

        *ret = (Import) { .template = name_of(image) };
        int r = db_exec(
                caller->service->db,
                SQL("UPDATE custom_templates SET used_at = now() WHERE organization_id = $1 AND name = $2 "
                    " AND EXISTS (SELECT FROM template_tags WHERE template_id = id AND tag = 'latest')",
                    organization_of(caller), ret->template.text));
        return r != 0 ? MIN(r, 0) : start_build(caller, image, login, resources, ret);
}

int import_await(Caller *caller, const Import *import, const CapacityWait *wait) {
        auto_waiter Waiter watcher = {};

        if (!import->build.text[0])
                return 0;

        waiter_join(&watcher, &caller->service->watchers, import->build.text);
        while (!wait->is_abandoned(wait->userdata)) {
                auto_json json_t *build = NULL;

                watcher.signalled = false;
                int r = build_load(caller, import->build.text, &build);
                if (r < 0 && caller->fault.kind == FAULT_NOT_FOUND)
                        return fail_field(&caller->fault, FAULT_CONFLICT, "image",
                                          "the image's import was canceled");
                if (r < 0 || field_is(build, "state", "ready"))
                        return r;
                if (build_has_ended(build))
                        return fail_field(&caller->fault, FAULT_INVALID, "image", "%s",
                                          field_text_or(build, "error", "the import failed"));
                if (!watcher.signalled)
                        (void) task_park(after(RECHECK_INTERVAL));
        }
        return -ECONNRESET;
}

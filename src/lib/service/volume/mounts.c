/* mounts.c: checks the mounts that a create asks for, and reserves their volumes. */
#include "lib/service/volume/mounts.h"

#include "lib/agent/protocol.h"
#include "lib/model/row.h"
#include "lib/service/access/stored_bounds.h"
#include "lib/service/volume/contents.h"
#include "lib/service/volume/volumes.h"

/* Returns 0, and an empty ID, for a volume that is still to be made. */
static int find(Caller *caller, const json_t *mount, Uuid *ret) {
        auto_json json_t *row = NULL;

        *ret = (Uuid) {};
        if (field(mount, "id"))
                return uuid_parse(field_text(mount, "id"), ret) < 0
                               ? fail_field(&caller->fault, FAULT_INVALID, "volume_mounts",
                                            "volume_id must be a UUID")
                               : 0;
        if (field(mount, "size_mib"))
                return 0;

        int r = db_row(caller->service->db, &row,
                       SQL("SELECT id FROM volume_status WHERE organization_id = $1 AND name = $2",
                           organization_of(caller), field_text(mount, "name")));
        if (r == 0)
                return fail_field(&caller->fault, FAULT_NOT_FOUND, "volume_mounts",
                                  "there is no volume \"%.128s\"", field_text_or(mount, "name", ""));
        return r < 0 ? r : uuid_parse(field_text(row, "id"), ret);
}

/* The same, within the caller's bounds. A new volume would outlive a bounded key's sandbox, so it can make
 * none. */
static int identify(Caller *caller, const json_t *mount, Uuid *ret) {
        auto_bounds Bounds bounds = {};

        int found = find(caller, mount, ret), r = bounds_of_caller(caller, &bounds);
        if (r < 0 || !bounds_are_set(&bounds) || (found < 0 && caller->fault.kind != FAULT_NOT_FOUND))
                return r < 0 ? r : found;
        if (found >= 0 && !ret->text[0])
                return refuse_past_bound(&caller->fault, "volumes", "a bounded key cannot create a volume");

        r = bounds_check_item(&bounds, BOUND_VOLUMES, uuid_or_null(ret),
                              field_text_or(mount, "id", field_text_or(mount, "name", "")), &caller->fault);
        return r < 0 ? r : found;
}

static bool is_below(const char *path, const char *directory) {
        return startswith(FORMAT("%s/", path),
                          FORMAT("%s%s", directory, directory[strlen(directory) - 1] == '/' ? "" : "/"));
}

static int check_paths(Caller *caller, const json_t *wanted) {
        for_each_item(mount, wanted) {
                const char *path = field_text_or(mount, "path", ""), *closed = FORMAT("%s/", path);
                bool is_bad = path[0] != '/' || !path[1] || strlen(path) > 255 || strstr(path, "//") ||
                              strstr(closed, "/./") || strstr(closed, "/../") || is_below(path, "/dev") ||
                              is_below(path, "/proc") || is_below(path, "/sys");

                for_each_item(other, wanted)
                        is_bad = is_bad ||
                                 (other != mount && is_below(field_text_or(other, "path", ""), path));
                if (is_bad)
                        return fail_field(
                                &caller->fault, FAULT_INVALID, "volume_mounts",
                                "a volume cannot go at \"%.255s\": it needs a plain, absolute path, "
                                "outside /dev, /proc, /sys and the other volumes",
                                path);
        }
        return 0;
}

int volumes_prepare(Caller *caller, const json_t *wanted) {
        if (json_array_size(wanted) > VOLUMES_MAX)
                return fail_field(&caller->fault, FAULT_INVALID, "volume_mounts",
                                  "a sandbox can have %d volumes", VOLUMES_MAX);

        int r = check_paths(caller, wanted);
        for_each_item(mount, wanted) {
                Uuid id = {};

                if (r >= 0 && !caller->is_internal && !field_bool(mount, "read_only"))
                        r = identify(caller, mount, &id);
                if (r >= 0 && id.text[0])
                        r = volume_evict_helper(caller, &id);
        }
        return r;
}

static int reserve(Caller *caller, const json_t *mount, const char *node, json_t *mounts) {
        auto_json json_t *volume = NULL;
        bool is_copy = field_bool(mount, "read_only");
        Uuid id;

        int r = identify(caller, mount, &id);
        if (r >= 0 && !id.text[0])
                r = volume_create_on(caller, node, field_text(mount, "name"), field_int(mount, "size_mib"),
                                     &volume);
        else if (r >= 0)
                r = volume_lock(caller, &id, &volume);
        if (r < 0)
                return r;

        for_each_item(earlier, mounts)
                if (field_is(earlier, "id", field_text(volume, "id")))
                        return fail_field(&caller->fault, FAULT_INVALID, "volume_mounts",
                                          "a sandbox can mount a volume only once");
        if (field(volume, "owner_id") && !is_copy)
                return volume_refuse_in_use(caller, volume,
                                            ", and only one sandbox at a time can write to it");
        return json_array_append_new(mounts, json_merge(json_pick(volume, "id", "name", "size_mib"),
                                                        json_pack("{sO sb}", "path", field(mount, "path"),
                                                                  "read_only", is_copy))) < 0
                       ? -ENOMEM
                       : 0;
}

int volumes_reserve(Caller *caller, const json_t *wanted, const char *node, json_t **ret_mounts) {
        int r = 0;

        *ret_mounts = json_array_size(wanted) > 0 ? json_array() : NULL;
        for_each_item(mount, wanted)
                if (r >= 0)
                        r = reserve(caller, mount, node, *ret_mounts);
        return r;
}

int volumes_assign(Caller *caller, const Uuid *sandbox, const json_t *mounts) {
        int r = 0;

        for_each_item(mount, mounts)
                if (r >= 0 && !field_bool(mount, "read_only"))
                        r = db_exec(caller->service->db,
                                    SQL("UPDATE volumes SET last_owner_id = $2 WHERE id = $1",
                                        field_text(mount, "id"), sandbox->text));
        return r;
}

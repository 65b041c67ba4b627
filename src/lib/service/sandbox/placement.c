/* placement.c: the cases in which the node is already decided. For the rest, the schema's choose_node()
 * weighs the rack's nodes. */
#include "lib/service/sandbox/placement.h"

#include "lib/rack/rack.h"

static int only_node(Caller *caller, Uuid *ret) {
        auto_json json_t *row = NULL;

        int r = db_row(caller->service->db, &row, SQL("SELECT id FROM nodes ORDER BY id LIMIT 1"));
        if (r == 0)
                return fail(&caller->fault, FAULT_UNAVAILABLE, "the node is still starting; try again");
        return r < 0 ? r : uuid_parse(field_text(row, "id"), ret);
}

/* A cordoned node will do here, since the sandbox or the volume can go nowhere else. */
static int take_node(Caller *caller, const char *id, const char *whose, Uuid *ret) {
        auto_json json_t *row = NULL;

        int r = uuid_parse(id, ret) < 0 ? 0
                                        : db_row(caller->service->db, &row,
                                                 SQL("SELECT node_state(nodes) AS state FROM nodes "
                                                     "WHERE id = $1 AND removed_at IS NULL",
                                                     ret->text));
        if (r == 0)
                return fail_field(&caller->fault, FAULT_NOT_FOUND, "node_id", "there is no such node");
        if (r > 0 && !STR_IN_SET(field_text(row, "state"), "ready", "cordoned"))
                return fail(&caller->fault, FAULT_UNAVAILABLE, "%s is %s; try again later", whose,
                            field_text(row, "state"));
        return MIN(r, 0);
}

/* Returns 1 and their node, or 0 if the mounts have no stored volume. */
static int follow_volumes(Caller *caller, const json_t *mounts, const char *wanted, Uuid *ret) {
        auto_json json_t *rows = NULL;

        int r = db_rows(
                caller->service->db, &rows,
                SQL("SELECT node_id, bool_or(arrives_from IS NOT NULL) AS is_moving FROM volumes "
                    "WHERE id IN (SELECT (mount->>'id')::uuid FROM jsonb_array_elements($1) AS mount) "
                    "GROUP BY node_id",
                    mounts));
        const json_t *home = json_array_get(rows, 0);
        if (r <= 0)
                return r;
        if (r > 1 || (wanted && !field_is(home, "node_id", wanted)))
                return fail_field(&caller->fault, FAULT_CONFLICT, "volume_mounts",
                                  "a sandbox runs on its volumes' node, and %s",
                                  r > 1 ? "these are on several" : "that is not node_id");
        if (field_bool(home, "is_moving"))
                return fail(&caller->fault, FAULT_NOT_READY,
                            "a volume is on its way to another node; try again");

        r = take_node(caller, field_text(home, "node_id"), "the volume's node", ret);
        return r < 0 ? r : 1;
}

/* Consumes the demand, which is the argument of choose_node(). */
static int choose(Caller *caller, json_t *demand, Uuid *ret) {
        auto_json json_t *owned = demand, *row = NULL;

        int r = db_row(caller->service->db, &row, SQL("SELECT choose_node($1) AS id", owned));
        if (r >= 0 && uuid_parse(field_text(row, "id"), ret) < 0)
                return fail(
                        &caller->fault, FAULT_UNAVAILABLE,
                        field(owned, "capture")
                                ? "no node that is ready has the template or the checkpoint, or can get it from the store"
                                : "no node of the rack is ready and takes new work");
        return MIN(r, 0);
}

static int take_shipped_template(Caller *caller, SandboxSpec *spec, const Uuid *node) {
        json_t *row = NULL;

        int r = db_row(
                caller->service->db, &row,
                SQL("SELECT digest, manifest FROM node_templates WHERE node_id = $1 AND name = $2 AND digest <> $3",
                    node->text, field_text(spec->manifest, "name"), spec->template_digest));
        if (r <= 0)
                return r;
        if (!spec_own(spec, row))
                return -ENOMEM;

        spec->template_digest = field_text(row, "digest");
        spec->manifest = field(row, "manifest");
        return 0;
}

int place_sandbox(Caller *caller, SandboxSpec *spec, const json_t *mounts, Uuid *ret) {
        if (!rack_own_node()) {
                int r = only_node(caller, ret);

                if (r >= 0 && spec->node && !streq(spec->node, ret->text))
                        return fail_field(&caller->fault, FAULT_NOT_FOUND, "node_id",
                                          "there is no such node");
                return r;
        }

        /* The image of any other template is a capture, named by its UUID. */
        const char *image = field_text(spec->manifest, "image");
        bool is_stock = uuid_parse(image, &(Uuid) {}) < 0;

        int r = mounts ? follow_volumes(caller, mounts, spec->node, ret) : 0;
        if (r == 0 && spec->node)
                r = take_node(caller, spec->node, "the node", ret);
        else if (r == 0)
                r = choose(caller,
                           json_merge(shape_to_json(shape_wanted(spec->resources, spec->manifest)),
                                      json_pack("{ss ss*}", "digest", spec->template_digest, "capture",
                                                is_stock ? NULL : image)),
                           ret);

        bool names_digest = strchr(spec->template, '@');
        return r < 0 || !is_stock || names_digest ? MIN(r, 0) : take_shipped_template(caller, spec, ret);
}

int place_volume(Caller *caller, const char *node, int64_t size_mib, Uuid *ret) {
        auto_json json_t *row = NULL;

        if (!rack_own_node())
                return only_node(caller, ret);
        if (node)
                return take_node(caller, node, "the node", ret);

        int r = db_row(caller->service->db, &row,
                       SQL("SELECT volume_home($1) AS prefers, $2::bigint AS disk_mib",
                           organization_of(caller), size_mib));
        return r < 0 ? r : choose(caller, TAKE_PTR(row), ret);
}

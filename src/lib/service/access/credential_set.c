/* credential_set.c: finds which keys and tokens of a set have ended. */
#include "lib/service/access/credential_set.h"

#include "lib/base/text.h"

#define KEY_NAME(principal) FORMAT("key/%s", (principal)->key.text)
#define ORGANIZATION_NAME(principal) FORMAT("organization/%s", (principal)->organization.text)

static bool is_visitor(const Principal *principal) {
        return principal->organization.text[0] && !principal->key.text[0] && !principal->token[0];
}

void credential_set_add(json_t *set, const Principal *principal) {
        if (principal->key.text[0])
                json_object_set_new(set, KEY_NAME(principal), json_true());
        if (principal->token[0])
                json_object_set_new(set, principal->token, json_true());
        if (is_visitor(principal))
                json_object_set_new(set, ORGANIZATION_NAME(principal), json_true());
}

bool credential_set_has(const json_t *set, const Principal *principal) {
        return field(set, KEY_NAME(principal)) || field(set, principal->token) ||
               (is_visitor(principal) && field(set, ORGANIZATION_NAME(principal)));
}

int credential_set_find_ended(Db *db, const json_t *set, json_t **ret) {
        auto_json json_t *row = NULL;

        if (json_object_size(set) == 0)
                return 0;

        int r = db_row(db, &row,
                       SQL("SELECT jsonb_object_agg(name, true) AS ended FROM jsonb_object_keys($1) AS name "
                           "WHERE NOT credential_is_live(name)",
                           set));
        if (r < 0)
                return r;

        *ret = json_incref(field(row, "ended"));
        return *ret != NULL;
}

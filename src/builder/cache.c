/* cache.c: the keys and the rows of the cache of builds. */
#include "builder/cache.h"

Digest cache_key(const Build *build, json_t *parts) {
        auto_json json_t *all = json_merge(json_merge(parts, json_pick(build->recipe, "is_shared")),
                                           json_pack("{sI}", "disk_mib", (json_int_t) build_disk_mib(build)));
        Digest key;

        if (all && sha256_of_json(all, &key) >= 0)
                return key;

        Secret unique = secret_new();
        return sha256_hex(unique.text, strlen(unique.text));
}

Digest cache_key_with_login(const Build *build, json_t *parts) {
        return cache_key(build,
                         json_merge(parts, json_pack("{sO* sO*}", "login", field(build->recipe, "login"),
                                                     "salt", build->login_salt)));
}

/* The build gets a row of its own, so that the result outlives the build that made it. */
int cache_recall(Build *build, const Digest *key, const char *node, json_t **ret) {
        auto_json json_t *row = NULL;

        int r = build->is_forced
                        ? 0
                        : db_row(build->caller.service->db, &row,
                                 SQL("INSERT INTO build_cache (organization_id, key, build_id, manifest, used_at) "
                                     "(SELECT organization_id, key, $3, manifest, greatest(used_at, now()) "
                                     " FROM build_cache WHERE organization_id = $1 AND key = $2 "
                                     "  AND coalesce(only_holder(manifest->>'image') = $4, true) "
                                     " ORDER BY used_at DESC LIMIT 1 FOR KEY SHARE) "
                                     "ON CONFLICT (organization_id, key, build_id) "
                                     " DO UPDATE SET used_at = excluded.used_at RETURNING manifest",
                                     organization_of(&build->caller), key->text, field_text(build->row, "id"),
                                     node));
        if (r > 0)
                *ret = json_incref(field(row, "manifest"));
        return r;
}

int cache_remember(Build *build, const Digest *key, const json_t *manifest) {
        return db_exec(build->caller.service->db,
                       SQL("INSERT INTO build_cache (organization_id, key, build_id, manifest, used_at) "
                           "SELECT organization_id, $2, id, $3, "
                           " CASE WHEN $3::jsonb ? 'is_layer' THEN 'infinity' ELSE now() END "
                           "FROM builds WHERE id = $1 "
                           "ON CONFLICT (organization_id, key, build_id) "
                           " DO UPDATE SET manifest = $3, used_at = excluded.used_at",
                           field_text(build->row, "id"), key->text, manifest));
}

int cache_supersede(const Build *build) {
        return db_exec(build->caller.service->db,
                       SQL("DELETE FROM build_cache AS old USING build_cache AS own, builds "
                           "WHERE own.build_id = $1 AND own.manifest ? 'is_engine' "
                           " AND (old.organization_id, old.key) = (own.organization_id, own.key) "
                           " AND builds.id = old.build_id AND builds.state = 'ready'",
                           field_text(build->row, "id")));
}

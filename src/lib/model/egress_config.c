/* egress_config.c: the statement that resolves a sandbox's network policy and gathers what it refers to. */
#include "lib/model/egress_config.h"

/* One statement reads everything, so that the parts are of one moment. It works the policy out in steps:
 *
 *   kind      Whose defaults apply. A build and an import go by those of the E2B API.
 *   standard  The default policy: the template's, or else the network bound of the key that created the
 *             sandbox, or else the operator's for that kind. Without any of them, a sandbox of the E2B API
 *             may reach the internet, and any other has no policy and so no egress.
 *   policy    The sandbox's own policy, or the default if it has none. A policy with uses_default_egress
 *             is laid over the default, and keeps the default's egress rules. */
int egress_config_load(Db *db, const char *sandbox, json_t **row) {
        return db_row(
                db, row,
                SQL("SELECT api = 'e2b' AS resets_nameless_tls, "
                    " sandboxes.organization_id, policy, node.settings - 'default_policies' AS node, "
                    " own.settings AS organization, (SELECT cluster FROM rack), "
                    " (SELECT jsonb_agg(jsonb_build_object('policy', ceiling, 'label', "
                    "   CASE WHEN place < jsonb_array_length(key_ceilings) THEN 'parent ' ELSE '' END "
                    "   || 'key''s ceiling') ORDER BY place DESC) "
                    "  FROM jsonb_array_elements(key_ceilings) WITH ORDINALITY AS keys (ceiling, place)"
                    " ) AS ceilings, "
                    " CASE WHEN NOT chosen ? 'uses_default_egress' THEN 'sandbox' "
                    "  WHEN manifest->'defaults' ? 'network_policy' THEN 'template' "
                    "  WHEN key_ceilings IS NOT NULL THEN 'key' "
                    "  WHEN node.settings->'default_policies' ? kind THEN 'operator' "
                    "  ELSE 'built_in' END AS policy_source, "
                    " (SELECT jsonb_object_agg(name, profile) FROM egress_profiles "
                    "  WHERE policy->'profiles' ? name OR node.settings->'ceiling'->'profiles' ? name "
                    "   OR own.settings->'ceiling'->'profiles' ? name "
                    "   OR jsonb_path_query_array(key_ceilings, '$[*].profiles[*]') ? name) AS profiles, "
                    " (SELECT jsonb_agg(to_jsonb(credentials) - CASE "
                    "    WHEN may_use THEN '' ELSE 'sealed_secret' END || jsonb_build_object('sealed_fetched', "
                    "    CASE WHEN may_use AND deleted_at IS NULL AND sealed_secret IS NULL "
                    "     THEN aws_secret_value(credentials.organization_id, request->>'secret_arn') END) "
                    "   ORDER BY id) FROM credentials, bounds_allow(owner_keys, 'secrets', id::text) AS may_use "
                    "  WHERE credentials.organization_id = sandboxes.organization_id "
                    "   AND id IN (SELECT jsonb_array_elements_text(policy_credentials(policy) "
                    "    || jsonb_path_query_array(policy, "
                    "     '$.header_transforms[*].headers[*].parts[*].credential_reference_id'))::uuid)"
                    " ) AS credentials "
                    "FROM sandboxes "
                    " LEFT JOIN egress_settings AS node ON node.organization_id IS NULL "
                    " LEFT JOIN egress_settings AS own ON own.organization_id = sandboxes.organization_id, "
                    " restore_egress(network_policy) AS chosen, "
                    " jsonb_path_query_array(bounds_of(owner_keys), '$[*].network') AS key_ceilings, "
                    " coalesce(CASE WHEN api IN ('build', 'import') THEN 'e2b' END, api) AS kind, "
                    " coalesce(manifest->'defaults'->'network_policy', key_ceilings->-1, "
                    "  node.settings->'default_policies'->kind, "
                    "  CASE kind WHEN 'e2b' THEN jsonb '{\"egress\": {\"default_action\": \"allow\"}}' END"
                    " ) AS standard, "
                    " coalesce(CASE WHEN chosen ? 'uses_default_egress' "
                    "   THEN coalesce(standard, '{}') || (chosen - 'egress') END, "
                    "  chosen, standard) AS policy "
                    "WHERE id = $1",
                    sandbox));
}

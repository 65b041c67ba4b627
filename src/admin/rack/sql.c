/* sql.c: runs SQL through psql as the database's owner. Root has no role in the database, and needs no pool
 * of connections. */
#include "admin/rack/rack.h"

int run_sql(Server server, const char *script, json_t *arguments, json_t **ret, Fault *fault) {
        auto_json json_t *owned = arguments;
        auto_free char *text = json_dumps(owned, JSON_COMPACT);
        auto_buffer Buffer input = {}, output = {};

        /* The arguments go through a descriptor, since anyone can read a command line. */
        int r = buffer_printf(&input, "\\set arguments `cat " SECRET_PATH "`\n%s", script);
        if (r >= 0)
                r = program_run(
                        &(Program) { .argv = ARGV(POSTGRES_PROGRAM("psql"), "-XAtq", "--set=ON_ERROR_STOP=1",
                                                  "--host",
                                                  server == SERVER_OWN ? "/run/postgresql" : DATABASE_TUNNEL,
                                                  "space"),
                                     .input = buffer_data(&input),
                                     .secret = text,
                                     .output = &output,
                                     .uid = POSTGRES_ID },
                        fault);
        if (r >= 0 && ret)
                *ret = json_loads(buffer_data(&output), JSON_DECODE_ANY, NULL);
        return r;
}

int rack_load(json_t **ret, Fault *fault) {
        int r = member_require(fault);

        return r < 0 ? r
                     : run_sql(SERVER_RACK,
                               "SELECT to_jsonb(rack) || jsonb_build_object('is_primary', primary_node = own, 'is_standby', standby_node = own, 'standby_state', standby_state(), "
                               " 'primary_address', (SELECT address FROM nodes WHERE id = primary_node)) FROM rack, CAST(:'arguments'::jsonb->>'node' AS uuid) AS own",
                               member_load(), ret, fault);
}

/* found.c: makes a node that stands alone the first of a rack. It keeps all that it has. */
#include "admin/rack/rack.h"
#include "lib/node/network.h"

static const char founding[] =
        "BEGIN;"
        "SELECT 'CREATE ROLE \"space-standby\" LOGIN REPLICATION' WHERE to_regrole('\"space-standby\"') IS NULL \\gexec\n"
        "GRANT pg_read_all_stats TO \"space-link\";"
        "GRANT ALTER SYSTEM ON PARAMETER synchronous_standby_names TO \"space-link\";"
        "GRANT EXECUTE ON FUNCTION pg_reload_conf TO \"space-link\";"
        "ALTER TABLE operations ENABLE TRIGGER routed;"
        "SELECT :'arguments'::jsonb->>'node' AS node \\gset\n"
        "INSERT INTO rack (epoch, primary_node) VALUES (next_epoch(0), :'node') ON CONFLICT DO NOTHING;"
        "UPDATE blobs SET node_id = :'node';"
        "UPDATE builds SET node_id = :'node' WHERE state = 'building';"
        "COMMIT;";

int rack_restart_services(Fault *fault) {
        int r = node_is_appliance() ? RUN(fault, "nft", "--file", "/etc/nftables.conf") : 0;

        return r < 0 ? r : RUN(fault, "systemctl", "restart", "space.target");
}

static int then_restart(Admin *, Fault *fault) {
        admin_wait_for_reply_delivery();
        return rack_restart_services(fault);
}

int rack_choose_address(const char *given, const char *otherwise, Address *ret, Fault *fault) {
        auto_json json_t *present = network_addresses();

        if (!address_parse(given ?: otherwise ?: json_string_value(json_array_get(present, 0)), ret))
                return given ? fail_field(fault, FAULT_INVALID, "address", "address must be an IP address")
                             : fail(fault, FAULT_PRECONDITION,
                                    "the node has no address at which others could reach it");
        if (!array_has_text(present, ret->text))
                return fail_field(fault, FAULT_INVALID, "address",
                                  "%s is not one of the node's addresses, which are: %s", ret->text,
                                  JOIN(present, ", "));
        return 0;
}

int rack_found(const char *address, Fault *fault) {
        Uuid node;

        int r = node_read_id(&node, fault);
        if (r >= 0)
                r = fault_explain(fault, member_make_ca(), "make the rack's CA");
        if (r >= 0)
                r = run_sql(SERVER_OWN, founding, json_pack("{ss}", "node", node.text), NULL, fault);
        return r < 0 ? r
                     : member_change(json_pack("{ss ss sb s{}}", "node", node.text, "address", address,
                                               "hosts_database", true, "directory"),
                                     fault);
}

/* On a node that is in a rack already, it changes the address. */
int method_init_rack(void *admin, const json_t *parameters, IpcReply *reply, Fault *fault) {
        auto_json json_t *settings = node_settings();
        Address address;

        int r = admin_job_prepare(admin, parameters, NULL, fault);
        if (r >= 0 && node_is_member() && !field(parameters, "address"))
                return fail(fault, FAULT_CONFLICT,
                            "this node is in a rack already; only its address can be changed");
        if (r >= 0)
                r = rack_choose_address(field_text(parameters, "address"),
                                        field_text(settings, "management_address"), &address, fault);
        if (r >= 0)
                r = node_is_member() ? member_change(json_pack("{ss}", "address", address.text), fault)
                                     : rack_found(address.text, fault);
        return r < 0 ? r : admin_job_answer(admin, "rack", then_restart, reply);
}

/* rack.c: the commands that found a rack, and give it a store, backups and a standby. */
#include <inttypes.h>

#include "lib/base/text.h"
#include "spacectl/cli/input.h"
#include "spacectl/cli/list.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"

static const char *name_of(const json_t *rack, const char *id) {
        for_each_item(node, field(rack, "nodes"))
                if (field_is(node, "id", id))
                        return field_text_or(node, "address", "-");
        return "-";
}

static void print_store(const json_t *store) {
        Name size = size_in_words(field_int(store, "bytes")),
             kept = size_in_words(field_int(store, "bytes_for_backups"));

        print_entry("Store", store ? FORMAT("%s (%s, and %s for backups)", field_text_or(store, "url", "-"),
                                            size.text, kept.text)
                                   : "none");
        if (store)
                print_entry("Scrub", FORMAT("%" PRId64 " parcels are due, and %" PRId64 " are damaged",
                                            field_int(store, "parcels_to_scrub"),
                                            field_int(store, "damaged_parcels")));
        if (field(store, "scrub_problem"))
                print_entry("", field_text_or(store, "scrub_problem", ""));
}

static void print_backups(const json_t *backups, const json_t *kept) {
        print_entry("Backups", backups                     ? FORMAT("every %s; the last is %s, of %s",
                                                                    field_text_or(backups, "interval", "-"),
                                                                    field_text_or(backups, "last_key", "-"),
                                                                    field_text_or(backups, "last_at", "-"))
                               : json_array_size(kept) > 0 ? FORMAT("no more are made; the store keeps %zu",
                                                                    json_array_size(kept))
                                                           : "none");
        if (field(backups, "problem"))
                print_entry("", field_text_or(backups, "problem", ""));

        for_each_item(backup, kept)
                if (field_int(backup, "damaged_parcels") > 0)
                        print_entry("", FORMAT("%s refers to %" PRId64 " damaged parcels",
                                               field_text_or(backup, "key", "-"),
                                               field_int(backup, "damaged_parcels")));
}

static void print_rack(const json_t *rack) {
        const json_t *database = field(rack, "database");

        print_entry("Database", field(database, "hosts")
                                        ? JOIN(field(database, "hosts"), ", ")
                                        : name_of(rack, field_text(database, "primary_node")));
        if (!field(database, "hosts"))
                print_entry("Standby",
                            field(database, "standby_node")
                                    ? FORMAT("%s (%s)", name_of(rack, field_text(database, "standby_node")),
                                             field_text_or(database, "standby_state", "-"))
                                    : "none");
        print_store(field(rack, "store"));
        print_backups(field(rack, "backups"), field(rack, "kept_backups"));

        putchar('\n');
        print_rack_nodes(field(rack, "nodes"));
}

static int show(const Options *options, int result, const json_t *rack) {
        if (result >= 0)
                (options->value[OPTION_JSON] ? print_json : print_rack)(rack);
        return result;
}

int command_rack_status(Api *api, const Options *options) {
        auto_json json_t *rack = NULL;

        int r = api_get(api, RACK_PATH, &rack);
        return show(options, r, rack);
}

int command_rack_ca(Api *api, const Options *) {
        auto_json json_t *rack = NULL;

        int r = api_get(api, RACK_PATH, &rack);
        if (r >= 0)
                fputs(field_text_or(rack, "ca", ""), stdout);
        return r;
}

int command_rack_init(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{ss*}", "address", options->value[OPTION_ADDRESS]), *node = NULL;

        int r = run_job(api, options, RACK_PATH ":init", body, &node);
        if (node)
                notice("the node is in a rack; 'spacectl rack token' lets others join");
        return r;
}

int command_rack_token(Api *api, const Options *options) {
        auto_json json_t *token = NULL,
                         *body = json_pack("{ss* so*}", "expires_in", options->value[OPTION_EXPIRES], "uses",
                                           options_number(options, OPTION_USES));

        int r = api_change_once(api, "POST", RACK_PATH "/tokens", body, &token);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(token);
        else if (r >= 0)
                print_line(field_text_or(token, "token", ""));
        return r;
}

int add_ca(json_t *body, const Options *options) {
        auto_buffer Buffer text = {};

        int r = options->value[OPTION_CA] ? input_text(options->value[OPTION_CA], MIB, &text) : 0;
        if (r >= 0 && options->value[OPTION_CA] &&
            json_object_set_new(body, "ca", json_stringn(buffer_data(&text), text.size)) < 0)
                return report_oom();
        return r;
}

static int add_login(json_t *body, const Options *options) {
        bool has_token = options->value[OPTION_SESSION_TOKEN];

        if (!field(body, "access_key"))
                return has_token ? report(-EINVAL, "--session-token goes with an ACCESS_KEY") : 0;
        if (!has_token)
                return input_secret(body, "secret_key");

        int r = input_line(body, "secret_key", "secret key");
        return r < 0 ? r : input_line(body, "session_token", "session token");
}

int command_rack_store(Api *api, const Options *options) {
        auto_json json_t *rack = NULL,
                         *body = json_pack("{ss ss* ss*}", "url", options->arguments[0], "access_key",
                                           options->argument_count > 1 ? options->arguments[1] : NULL,
                                           "region", options->value[OPTION_REGION]);

        if (options->argument_count > 2)
                return report(-EINVAL, "usage: spacectl rack store [OPTION...] URL [ACCESS_KEY]");

        int r = add_ca(body, options);
        if (r >= 0)
                r = add_login(body, options);
        if (r >= 0)
                r = api_change_once(api, "PUT", RACK_PATH "/store", body, &rack);
        return show(options, r, rack);
}

int command_rack_scrub(Api *api, const Options *options) {
        auto_json json_t *rack = NULL;

        int r = api_change_once(api, "POST", RACK_PATH "/store:scrub", NULL, &rack);
        return show(options, r, rack);
}

int run_on_database_node(Api *api, const Options *options, const char *path, const json_t *body) {
        auto_json json_t *rack = NULL, *node = NULL;

        int r = api_get(api, RACK_PATH, &rack);
        text_set(api->management.node, "%s",
                 field_text_or(field(rack, "database"), "primary_node",
                               field_text_or(rack, "answered_by", "")));
        return r < 0 ? r : run_job(api, options, path, body, &node);
}

int command_rack_backups(Api *api, const Options *options) {
        auto_json json_t *rack = NULL, *body = json_pack("{ss so*}", "interval", options->arguments[0],
                                                         "keep", options_number(options, OPTION_KEEP_LAST));
        char passphrase[PASSPHRASE_MAX + 1];

        if (streq(options->arguments[0], "now"))
                return run_on_database_node(api, options, RACK_PATH ":backup", NULL);

        bool ends = streq(options->arguments[0], "never");
        int r = ends ? 0 : get_passphrase(true, passphrase);
        if (r >= 0 && !ends)
                json_object_set_new(body, "passphrase", json_string(passphrase));
        if (r >= 0)
                r = api_change_once(api, ends ? "DELETE" : "PUT", RACK_PATH "/backups", ends ? NULL : body,
                                    &rack);
        return show(options, r, rack);
}

/* The node's keys and its CA go with its database, so nothing can follow the job. */
int command_node_join(Api *api, const Options *options) {
        auto_json json_t *job = NULL, *body = json_pack("{ss ss* sb}", "token", options->arguments[0],
                                                        "address", options->value[OPTION_ADDRESS], "erase",
                                                        options->value[OPTION_ERASE] != NULL);

        int r = api_change_once(api, "POST", NODE_PATH ":join", body, &job);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(job);
        if (r >= 0)
                notice("the rack has let the node in; from now on it takes the rack's keys, and has the rack's CA");
        return r;
}

int command_node_standby(Api *api, const Options *options) {
        auto_json json_t *node = NULL;

        int r = run_job(api, options, NODE_PATH ":standby", NULL, &node);
        if (node)
                notice("the node keeps a standby of the database, and commits wait for it");
        return r;
}

int command_node_promote(Api *api, const Options *options) {
        auto_json json_t *outcome = NULL,
                         *body = json_pack("{sb}", "force", options->value[OPTION_FORCE] != NULL);

        int r = api_change_once(api, "POST", NODE_PATH ":promote", body, &outcome);
        if (r >= 0 && options->value[OPTION_JSON])
                print_json(outcome);
        if (r >= 0)
                notice("the node has the database now, and no standby; the last commit that it had got was at %s",
                       field_text_or(outcome, "last_commit_at", "an unknown time"));
        return r;
}

/* rack_database.c: the command that moves a rack's database to the operator's own server. */
#include "spacectl/cli/input.h"
#include "spacectl/commands.h"

int command_rack_database(Api *api, const Options *options) {
        auto_json json_t *body = json_pack("{s[] ss*}", "hosts", "user", options->value[OPTION_USER]);

        for (size_t i = 0; i < options->argument_count; i++)
                json_array_append_new(field(body, "hosts"), json_string(options->arguments[i]));

        int r = add_ca(body, options);
        if (r >= 0 && options->value[OPTION_USER])
                r = input_secret(body, "password");
        return r < 0 ? r : run_on_database_node(api, options, RACK_PATH ":move_database", body);
}

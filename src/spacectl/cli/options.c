/* options.c: the table of options, and the parsing of the command line with getopt_long(). */
#include "spacectl/cli/options.h"

#include <getopt.h>

#include "lib/base/text.h"
#include "spacectl/cli/report.h"

#define COMMON_OPTIONS (BIT(OPTION_JSON) | BIT(OPTION_HELP) | BIT(OPTION_VERSION))
#define NUMERIC_OPTIONS                                                                                      \
        (BIT(OPTION_VCPU) | BIT(OPTION_MEMORY) | BIT(OPTION_DISK) | BIT(OPTION_CONFIRM_WITHIN) |             \
         BIT(OPTION_COPIES) | BIT(OPTION_KEEP_LAST) | BIT(OPTION_SAMPLES) | BIT(OPTION_AFTER) |              \
         BIT(OPTION_SIGNAL) | BIT(OPTION_USES) | BIT(OPTION_MAX_SANDBOXES) | BIT(OPTION_MAX_VCPU) |          \
         BIT(OPTION_MAX_MEMORY) | BIT(OPTION_MAX_DISK))
#define LIST_OPTIONS                                                                                         \
        (BIT(OPTION_ALLOW) | BIT(OPTION_DENY) | BIT(OPTION_PROFILE) | BIT(OPTION_VOLUME) | BIT(OPTION_TAG) | \
         BIT(OPTION_SCOPE) | BIT(OPTION_TYPE) | BIT(OPTION_HOST) | BIT(OPTION_BUILD_SECRET) |                \
         BIT(OPTION_SECRET_ARN))
/* getopt_long() gives smaller values meanings of its own. */
#define GETOPT_BASE 256
#define GETOPT_ARGUMENT 1

/* clang-format off */
const Option known_options[OPTION_COUNT] = {
        [OPTION_TEMPLATE]     = { "template", "NAME", "template", "The template to start from (seed)" },
        [OPTION_NAME]         = { "name", "NAME", "name", "A name to use in place of the ID" },
        [OPTION_VCPU]         = { "vcpu", "COUNT", "resources.vcpu", "Virtual CPUs (1)" },
        [OPTION_MEMORY]       = { "memory", "MIB", "resources.memory_mib", "Memory (512)" },
        [OPTION_DISK]         = { "disk", "MIB", "resources.disk_mib", "Disk size (4096)" },
        [OPTION_IDLE_TIMEOUT] = { "idle-timeout", "TIME", "idle_timeout", "Suspend when this idle (6h)" },
        [OPTION_FROM]         = { "from", "CHECKPOINT", "snapshot_id", "Start from a checkpoint, by its ID" },
        [OPTION_COPIES]       = { "count", "NUMBER", "count", "How many, up to 100 (1)" },
        [OPTION_WAIT]         = { "wait-for-room", "TIME", "wait_for_capacity", "Wait this long if the node is full" },
        [OPTION_DISK_ONLY]    = { "disk-only", NULL, NULL, "Leave the memory out" },
        [OPTION_KEEP_LAST]    = { "last", "NUMBER", "keep", "How many to keep (6)" },
        [OPTION_SAMPLES]      = { "samples", "NUMBER", NULL, "How often to measure each (100)" },
        [OPTION_ENV]          = { "env", "KEY=VALUE", "env", "Set a variable; may be repeated" },
        [OPTION_VOLUME]       = { "volume", "NAME:PATH", "volume_mounts", "Mount a volume, with :ro read-only; may be repeated" },
        [OPTION_ALLOW]        = { "allow", "RULE", NULL, "Allow 'all', or '[METHOD,... ]HOST[:PORT][/PATH]', such as 'GET *.example.com/v1/**'; may be repeated" },
        [OPTION_DENY]         = { "deny", "RULE", NULL, "Deny the same; in a path, * is one segment and ** all below; may be repeated" },
        [OPTION_PROFILE]      = { "profile", "NAME", "network_policy.profiles", "Allow what a profile does, such as pypi; may be repeated" },
        [OPTION_POLICY]       = { "policy", "FILE", NULL, "The whole network policy, as JSON" },
        [OPTION_BODY]         = { "body", NULL, NULL, "The request has a body, so a GET counts as a POST too" },
        [OPTION_IP]           = { "ip", "ADDRESS", "ip", "The address that the URL's domain leads to" },
        [OPTION_RATE]         = { "rate", "COUNT/TIME", "rate_limit", "Limit its uses, like 5/1m" },
        [OPTION_HOST]         = { "host", "HOST", "hosts", "A domain or *.domain that it may be sent to; may be repeated" },
        [OPTION_ARN]          = { "arn", "ARN", "secret_arn", "Have the node fetch it from AWS Secrets Manager instead" },
        [OPTION_SECRET_ARN]   = { "secret-arn", "PATTERN", "secret_arns", "Secrets in AWS that it may use; may be repeated" },
        [OPTION_USER]         = { "user", "NAME", "user", "The account in the guest (user), or on the database's server" },
        [OPTION_CWD]          = { "cwd", "PATH", "cwd", "The working directory (the account's home)" },
        [OPTION_TIMEOUT]      = { "timeout", "TIME", "timeout", "A time limit for the program, like 90s" },
        [OPTION_KEEP]         = { "keep", NULL, NULL, "Keep the sandbox; its ID goes to standard error" },
        [OPTION_PUBLIC]       = { "public", NULL, NULL, "Let in anyone who has the URL" },
        [OPTION_KEEP_HOST]    = { "keep-host", NULL, NULL, "Send the client's Host, and not localhost" },
        [OPTION_FILE]         = { "file", "FILE", NULL, "The Dockerfile (DIRECTORY/Dockerfile)" },
        [OPTION_IMAGE]        = { "image", "IMAGE", "image", "From an image in a registry" },
        [OPTION_ARCHIVE]      = { "archive", "FILE", NULL, "From an image in an OCI or Docker archive" },
        [OPTION_RECIPE]       = { "recipe", "FILE", "recipe", "From a recipe, as JSON" },
        [OPTION_STOCK]        = { "stock", "NAME", "stock", "From one of the node's recipes: chromium, desktop, docker or r-and-java" },
        [OPTION_TAG]          = { "tag", "TAG", "publish_tags", "A tag for the build (latest); may be repeated" },
        [OPTION_BUILD_ARG]    = { "build-arg", "KEY=VALUE", "build_args", "Set an ARG; may be repeated" },
        [OPTION_BUILD_SECRET] = { "secret", "id=ID,src=FILE", "build_secrets", "A secret for RUN --mount, from src=FILE or env=VARIABLE; may be repeated" },
        [OPTION_TARGET]       = { "target", "STAGE", "target", "The Dockerfile's stage to build (the last)" },
        [OPTION_SYSTEMD]      = { "systemd", NULL, NULL, "Boot with systemd, and install it if it is missing" },
        [OPTION_START]        = { "start", "COMMAND", "start_command", "What runs already in every new sandbox" },
        [OPTION_READY]        = { "ready", "COMMAND", "ready_command", "What succeeds once that is ready" },
        [OPTION_NO_CACHE]     = { "no-cache", NULL, NULL, "Run every step again" },
        [OPTION_LOGIN]        = { "login", "USER", NULL, "Log in to the registry, with the password on standard input" },
        [OPTION_REGISTRY]     = { "registry", "HOST", NULL, "The registry that the login is for (the first image's)" },
        [OPTION_PLAIN_HTTP]   = { "plain-http", NULL, NULL, "Reach that registry without TLS" },
        [OPTION_SHARED]       = { "shared", NULL, NULL, "The templates that every organization has; needs an admin key" },
        [OPTION_ROLE]         = { "role", "ROLE", "role", "user or admin (user)" },
        [OPTION_ORG]          = { "org", "ORG", "organization_id", "The organization that it is for" },
        [OPTION_CONFIRM_WITHIN] = { "confirm-within", "SEC", "confirm_within", "How long a network change is on trial (120)" },
        [OPTION_DROP]         = { "drop", NULL, NULL, "Go back to a certificate from the node's CA" },
        [OPTION_SAVED]        = { "saved", NULL, NULL, "Say that it is saved, and never show it again" },
        [OPTION_ERASE]        = { "erase", NULL, NULL, "Destroy the data that is in the way" },
        [OPTION_MIRROR]       = { "mirror", NULL, NULL, "Mirror the pool and the system disk as well" },
        [OPTION_REPLACE]      = { "replace", "MEMBER", "replace", "In place of this ID or disk, or 'missing'" },
        [OPTION_NO_REBOOT]    = { "no-reboot", NULL, NULL, "Install it for the next boot" },
        [OPTION_NO_WAIT]      = { "no-wait", NULL, NULL, "Return once the node has begun" },
        [OPTION_SCOPE]        = { "scope", "SCOPE", "scopes", "Limit it to a scope, like sandboxes:read; may be repeated" },
        [OPTION_EXPIRES]      = { "expires", "TIME", "expires_in", "Let it expire after this long, like 90d" },
        [OPTION_AGENT]        = { "agent", NULL, NULL, "Give it the bounds that are safe for an agent; any other bound implies this" },
        [OPTION_TEMPLATES]    = { "templates", "A,B", "bounds.templates", "The templates that it may use, '*' or none (the stock ones)" },
        [OPTION_SECRETS]      = { "secrets", "A,B", "bounds.secrets", "The secrets that it may use, or '*' (none)" },
        [OPTION_VOLUMES]      = { "volumes", "A,B", "bounds.volumes", "The volumes that it may mount, or '*' (none)" },
        [OPTION_MAX_SANDBOXES] = { "max-sandboxes", "COUNT", "bounds.max_sandboxes", "How many sandboxes it may have (10)" },
        [OPTION_MAX_VCPU]     = { "max-vcpu", "COUNT", "bounds.max_vcpu", "The most vCPUs of each (4)" },
        [OPTION_MAX_MEMORY]   = { "max-memory", "MIB", "bounds.max_memory_mib", "The most memory of each (4096)" },
        [OPTION_MAX_DISK]     = { "max-disk", "MIB", "bounds.max_disk_mib", "The largest disk of each (16384)" },
        [OPTION_MAX_LIFETIME] = { "max-lifetime", "TIME", "bounds.max_lifetime_seconds", "Delete each this long after its create (1d)" },
        [OPTION_PUBLIC_PORTS] = { "public-ports", "yes|no", "bounds.public_ports", "Whether their ports may be public (no)" },
        [OPTION_EMAIL]        = { "email", "ADDRESS", NULL, "Sign in as this user, with a password and not a key" },
        [OPTION_TYPE]         = { "type", "TYPE", "event_types", "Only such events, like sandbox.failed or 'build.*'; may be repeated" },
        [OPTION_AFTER]        = { "after", "SEQUENCE", "after", "Begin after this event" },
        [OPTION_FOLLOW]       = { "follow", NULL, NULL, "Stream events as they come" },
        [OPTION_SINCE]        = { "since", "DATE", "from", "From this day or hour, in UTC" },
        [OPTION_UNTIL]        = { "until", "DATE", "to", "Up to this one, which is left out" },
        [OPTION_BY]           = { "by", "PERIOD", NULL, "hour, day or month (day)" },
        [OPTION_ALL]          = { "all", NULL, NULL, "Of every organization; needs an admin key" },
        [OPTION_CSV]          = { "csv", NULL, NULL, "Print CSV" },
        [OPTION_SIGNAL]       = { "signal", "NUMBER", "signal", "Send its process group this signal instead" },
        [OPTION_NODE]         = { "node", "NODE", "node_id", "On this node of the rack, by ID, name or address; needs an admin key" },
        [OPTION_ADDRESS]      = { "address", "ADDRESS", "address", "The address at which the other nodes reach this one" },
        [OPTION_USES]         = { "uses", "NUMBER", "uses", "How many nodes can join with it (1)" },
        [OPTION_REGION]       = { "region", "NAME", "region", "The store's region (the URL's, the node's or us-east-1)" },
        [OPTION_SESSION_TOKEN] = { "session-token", NULL, NULL, "Read a session token from the line after the secret key" },
        [OPTION_CA]           = { "ca", "FILE", "ca", "The CA that the server's certificate is from" },
        [OPTION_NO_DRAIN]     = { "no-drain", NULL, NULL, "Suspend each node's sandboxes for its reboot, and do not move them" },
        [OPTION_FORCE]        = { "force", NULL, NULL, "Go ahead even if that may lose data" },
        [OPTION_JSON]         = { "json", NULL, NULL, "Print the API's JSON" },
        [OPTION_HELP]         = { "help", NULL, NULL, "Print this text" },
        [OPTION_VERSION]      = { "version", NULL, NULL, "Print the version" },
};
/* clang-format on */

static int add_variable(json_t **variables, OptionId id, const char *text) {
        const char *equals = strchr(text, '=');
        if (!equals || equals == text)
                return report(-EINVAL, "--%s takes KEY=VALUE, not '%s'", known_options[id].name, text);

        if (!*variables)
                *variables = json_object();
        if (json_object_setn_new(*variables, text, (size_t) (equals - text), json_string(equals + 1)) < 0)
                return report_oom();
        return 0;
}

static int add_option(Options *options, OptionId id, const char *value) {
        int64_t number;

        options->value[id] = value;
        if ((BIT(id) & NUMERIC_OPTIONS) && parse_decimal(value, INT64_MAX, &number) < 0)
                return report(-EINVAL, "--%s takes a whole number with no unit, not '%s'",
                              known_options[id].name, value);
        if ((BIT(id) & LIST_OPTIONS) && !options->lists[id])
                options->lists[id] = json_array();
        if ((BIT(id) & LIST_OPTIONS) && json_array_append_new(options->lists[id], json_string(value)) < 0)
                return report_oom();
        if (id == OPTION_BUILD_ARG)
                return add_variable(&options->lists[id], id, value);
        return id == OPTION_ENV ? add_variable(&options->env, id, value) : 0;
}

/* The first word or two name the command, and are taken out of the arguments once they do. */
static int add_word(Options *options, const Command *commands, const char *word) {
        if (options->command) {
                options->arguments[options->argument_count++] = word;
                return 0;
        }

        const char *name = options->argument_count > 0 ? FORMAT("%s %s", options->arguments[0], word) : word;
        bool is_group = false;
        for (const Command *command = commands; command->name; command++) {
                if (streq(command->name, name)) {
                        options->command = command;
                        options->argument_count = 0;
                        return 0;
                }
                if (startswith(command->name, FORMAT("%s ", name)))
                        is_group = true;
        }
        if (!is_group)
                return report(-EINVAL, "there is no command '%s'; see 'spacectl --help'", name);

        options->arguments[options->argument_count++] = word;
        return 0;
}

static bool reached_program(const Options *options) {
        const Command *command = options->command;

        if (command && command->rest == REST_MAY_BE_PROGRAM)
                return options->argument_count > command->required;
        return command && command->rest == REST_IS_PROGRAM && options->argument_count >= command->required;
}

static int check_complete(const Options *options) {
        const Command *command = options->command;

        if (options->value[OPTION_HELP] || options->value[OPTION_VERSION])
                return 0;
        if (!command)
                return report(-EINVAL, "a command is missing; see 'spacectl --help'");

        for (OptionId id = 0; id < OPTION_COUNT; id++)
                if (options->value[id] && !command_takes(command, id))
                        return report(-EINVAL, "%s has no option --%s; see 'spacectl %s --help'",
                                      command->name, known_options[id].name, command->name);

        if (options->argument_count < command->required ||
            (options->argument_count > command->required && command->rest == REST_NONE))
                return report(-EINVAL, "usage: spacectl %s [OPTION...] %s", command->name,
                              command->arguments);
        return 0;
}

int options_parse(const Command *commands, int argc, char **argv, Options *options) {
        struct option table[OPTION_COUNT + 1] = {};
        for (int id = 0; id < OPTION_COUNT; id++)
                table[id] = (struct option) {
                        .name = known_options[id].name,
                        .has_arg = known_options[id].placeholder ? required_argument : no_argument,
                        .val = GETOPT_BASE + id,
                };

        for (int i = 1; i < argc; i++) {
                auto_json json_t *text = json_string(argv[i]);
                if (!text)
                        return report(-EINVAL, "'%s' is not UTF-8, which the API requires", argv[i]);
        }

        options->arguments = calloc((size_t) argc + 1, sizeof(*options->arguments));
        if (!options->arguments)
                return report_oom();

        /* "-" keeps the order of the words, so that parsing can stop where the program begins. */
        while (!reached_program(options)) {
                const char *word = argv[optind];
                int r, found = getopt_long(argc, argv, "-:h", table, NULL);
                if (found == -1)
                        break;

                if (found == GETOPT_ARGUMENT)
                        r = add_word(options, commands, optarg);
                else if (found == 'h')
                        r = add_option(options, OPTION_HELP, "");
                else if (found >= GETOPT_BASE)
                        r = add_option(options, (OptionId) (found - GETOPT_BASE), optarg ? optarg : "");
                else if (found == ':')
                        r = report(-EINVAL, "%s needs a value", word);
                else
                        r = report(-EINVAL, "there is no option %s; see 'spacectl --help'", word);
                if (r < 0)
                        return r;
        }
        for (int i = optind; i < argc; i++) {
                int r = add_word(options, commands, argv[i]);
                if (r < 0)
                        return r;
        }
        return check_complete(options);
}

void options_done(Options *options) {
        json_decref(options->env);
        for (OptionId id = 0; id < OPTION_COUNT; id++)
                json_decref(options->lists[id]);
        free(options->arguments);
}

json_t *options_number(const Options *options, OptionId id) {
        int64_t number;

        return parse_decimal(options->value[id], INT64_MAX, &number) < 0 ? NULL : json_integer(number);
}

json_t *options_resources(const Options *options) {
        return json_pack("{so* so* so*}", "vcpu", options_number(options, OPTION_VCPU), "memory_mib",
                         options_number(options, OPTION_MEMORY), "disk_mib",
                         options_number(options, OPTION_DISK));
}

int add_size(json_t *object, const char *key, const char *argument) {
        int64_t mib;

        if (parse_decimal(argument, INT64_MAX, &mib) < 0)
                return report(-EINVAL, "a size is a whole number of MiB with no unit, not '%s'", argument);
        return json_object_set_new(object, key, json_integer(mib)) < 0 ? report_oom() : 0;
}

const char *option_for_field(const char *field_name) {
        for (OptionId id = 0; id < OPTION_COUNT; id++)
                if (streq(known_options[id].field, field_name))
                        return known_options[id].name;
        return NULL;
}

bool command_takes(const Command *command, OptionId id) {
        return (command->options | COMMON_OPTIONS) & BIT(id);
}

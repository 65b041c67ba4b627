/* options.h: the command line. Values are checked for form here; their ranges are the server's business. */
#pragma once

#include "spacectl/client/api.h"

typedef enum OptionId {
        OPTION_TEMPLATE,
        OPTION_NAME,
        OPTION_VCPU,
        OPTION_MEMORY,
        OPTION_DISK,
        OPTION_IDLE_TIMEOUT,
        OPTION_FROM,
        OPTION_COPIES,
        OPTION_WAIT,
        OPTION_DISK_ONLY,
        OPTION_KEEP_LAST,
        OPTION_SAMPLES,
        OPTION_ENV,
        OPTION_VOLUME,
        OPTION_ALLOW,
        OPTION_DENY,
        OPTION_PROFILE,
        OPTION_POLICY,
        OPTION_BODY,
        OPTION_IP,
        OPTION_RATE,
        OPTION_HOST,
        OPTION_ARN,
        OPTION_SECRET_ARN,
        OPTION_USER,
        OPTION_CWD,
        OPTION_TIMEOUT,
        OPTION_KEEP,
        OPTION_PUBLIC,
        OPTION_KEEP_HOST,
        OPTION_FILE,
        OPTION_IMAGE,
        OPTION_ARCHIVE,
        OPTION_RECIPE,
        OPTION_STOCK,
        OPTION_TAG,
        OPTION_BUILD_ARG,
        OPTION_BUILD_SECRET,
        OPTION_TARGET,
        OPTION_SYSTEMD,
        OPTION_START,
        OPTION_READY,
        OPTION_NO_CACHE,
        OPTION_LOGIN,
        OPTION_REGISTRY,
        OPTION_PLAIN_HTTP,
        OPTION_SHARED,
        OPTION_ROLE,
        OPTION_ORG,
        OPTION_CONFIRM_WITHIN,
        OPTION_DROP,
        OPTION_SAVED,
        OPTION_ERASE,
        OPTION_MIRROR,
        OPTION_REPLACE,
        OPTION_NO_REBOOT,
        OPTION_NO_WAIT,
        OPTION_SCOPE,
        OPTION_EXPIRES,
        OPTION_AGENT,
        OPTION_TEMPLATES,
        OPTION_SECRETS,
        OPTION_VOLUMES,
        OPTION_MAX_SANDBOXES,
        OPTION_MAX_VCPU,
        OPTION_MAX_MEMORY,
        OPTION_MAX_DISK,
        OPTION_MAX_LIFETIME,
        OPTION_PUBLIC_PORTS,
        OPTION_EMAIL,
        OPTION_TYPE,
        OPTION_AFTER,
        OPTION_FOLLOW,
        OPTION_SINCE,
        OPTION_UNTIL,
        OPTION_BY,
        OPTION_ALL,
        OPTION_CSV,
        OPTION_SIGNAL,
        OPTION_NODE,
        OPTION_ADDRESS,
        OPTION_USES,
        OPTION_REGION,
        OPTION_SESSION_TOKEN,
        OPTION_CA,
        OPTION_NO_DRAIN,
        OPTION_FORCE,
        OPTION_JSON,
        OPTION_HELP,
        OPTION_VERSION,
        OPTION_COUNT,
} OptionId;

typedef unsigned __int128 OptionSet;
#define BIT(option) ((OptionSet) 1 << (option))

typedef struct Option {
        const char *name, *placeholder, *field, *help;
} Option;

extern const Option known_options[OPTION_COUNT];

/* What may follow a command's last required argument. */
typedef enum Rest {
        REST_NONE,
        REST_REPEATS,
        /* That argument is a program, and all after it is the program's, options too. */
        REST_IS_PROGRAM,
        /* A program may follow it. */
        REST_MAY_BE_PROGRAM,
} Rest;

typedef struct Options Options;

typedef struct Command {
        const char *name, *arguments, *summary;
        int (*run)(Api *api, const Options *options);
        OptionSet options;
        size_t required;
        Rest rest;
} Command;

struct Options {
        /* NULL only with --help or --version. */
        const Command *command;
        /* NULL if not given; "" for a switch. */
        const char *value[OPTION_COUNT];
        /* Every --env, or NULL. */
        json_t *env;
        /* Every value of an option that may be repeated, or NULL. For --build-arg it is an object. */
        json_t *lists[OPTION_COUNT];
        const char **arguments;
        size_t argument_count;
};

/* The table of commands ends with an empty entry. */
int options_parse(const Command *commands, int argc, char **argv, Options *options);
void options_done(Options *options);

/* A new reference to a numeric option's value, or NULL if it was not given. */
json_t *options_number(const Options *options, OptionId id);

/* A new object with the sizes that were given. */
json_t *options_resources(const Options *options);

/* Sets the key to an argument that is a number of MiB. */
int add_size(json_t *object, const char *key, const char *argument);

/* The option that fills a field of the API, without its dashes, or NULL. */
const char *option_for_field(const char *field_name);

bool command_takes(const Command *command, OptionId id);

/* main.c: spacectl, the command line over the public API. This file has the table of commands.
 *
 *   cli/      options, help, and what is read from and printed to the terminal
 *   client/   HTTP, event streams and WebSockets to a node
 *
 * Each of the other folders has the commands for one subject, and commands.h declares them all. */
#include <locale.h>

#include "lib/base/text.h"
#include "lib/base/version.h"
#include "spacectl/account/bounds.h"
#include "spacectl/cli/help.h"
#include "spacectl/cli/report.h"
#include "spacectl/commands.h"
#include "spacectl/network/policy.h"

#define EXIT_OWN_FAILURE 125

#define SIZE_OPTIONS (BIT(OPTION_VCPU) | BIT(OPTION_MEMORY) | BIT(OPTION_DISK))
#define BUILD_OPTIONS                                                                                        \
        (BIT(OPTION_FILE) | BIT(OPTION_IMAGE) | BIT(OPTION_ARCHIVE) | BIT(OPTION_RECIPE) |                   \
         BIT(OPTION_STOCK) | BIT(OPTION_TAG) | BIT(OPTION_BUILD_ARG) | BIT(OPTION_START) |                   \
         BIT(OPTION_READY) | BIT(OPTION_NO_CACHE) | BIT(OPTION_LOGIN) | BIT(OPTION_REGISTRY) |               \
         BIT(OPTION_PLAIN_HTTP) | BIT(OPTION_BUILD_SECRET) | BIT(OPTION_TARGET) | BIT(OPTION_SYSTEMD) |      \
         BIT(OPTION_SHARED) | BIT(OPTION_NO_WAIT) | SIZE_OPTIONS | POLICY_OPTIONS)
#define CREATE_OPTIONS                                                                                       \
        (BIT(OPTION_TEMPLATE) | BIT(OPTION_IMAGE) | BIT(OPTION_NAME) | SIZE_OPTIONS | BIT(OPTION_VOLUME) |   \
         BIT(OPTION_ENV) | BIT(OPTION_IDLE_TIMEOUT) | BIT(OPTION_FROM) | BIT(OPTION_WAIT) |                  \
         BIT(OPTION_NODE) | POLICY_OPTIONS)
#define FORK_OPTIONS                                                                                         \
        (BIT(OPTION_COPIES) | BIT(OPTION_NAME) | BIT(OPTION_ENV) | BIT(OPTION_IDLE_TIMEOUT) |                \
         BIT(OPTION_WAIT) | POLICY_OPTIONS)
#define ANY_NODE BIT(OPTION_NODE)
#define EXEC_OPTIONS (BIT(OPTION_USER) | BIT(OPTION_CWD) | BIT(OPTION_TIMEOUT))

static int command_completion(Api *api, const Options *options);
static int command_manual(Api *api, const Options *options);

/* clang-format off */
static const Command commands[] = {
        { "run", "[--] PROGRAM [ARGUMENT...]", "Run a program in a new sandbox, then delete the sandbox",
          command_run, CREATE_OPTIONS | EXEC_OPTIONS | BIT(OPTION_KEEP), 1, REST_IS_PROGRAM },
        { "create", "", "Create a sandbox, wait until it runs, and print its ID",
          command_create, CREATE_OPTIONS | BIT(OPTION_COPIES), 0, REST_NONE },
        { "fork", "SANDBOX", "Copy a sandbox as it runs, and print the copies' IDs",
          command_fork, FORK_OPTIONS, 1, REST_NONE },
        { "ls", "", "List sandboxes, newest first",
          command_list, 0, 0, REST_NONE },
        { "show", "SANDBOX", "Show all about a sandbox",
          command_show, 0, 1, REST_NONE },
        { "stats", "SANDBOX", "Show its use of CPU, memory and network",
          command_stats, 0, 1, REST_NONE },
        { "rotate", "SANDBOX", "End all tokens for it and its ports, and their open streams",
          command_rotate, 0, 1, REST_NONE },
        { "history", "SANDBOX", "List its changes of state, with their reasons",
          command_history, 0, 1, REST_NONE },
        { "activity", "SANDBOX", "Show what was done to it and by which key, also once it is deleted",
          command_activity, BIT(OPTION_CSV), 1, REST_NONE },
        { "exec", "SANDBOX [--] PROGRAM [ARGUMENT...]", "Run a program in a sandbox",
          command_exec, EXEC_OPTIONS | BIT(OPTION_ENV), 2, REST_IS_PROGRAM },
        { "shell", "SANDBOX [PROGRAM [ARGUMENT...]]", "Open a terminal in a sandbox",
          command_shell, BIT(OPTION_USER) | BIT(OPTION_CWD) | BIT(OPTION_ENV), 1, REST_MAY_BE_PROGRAM },
        { "ssh", "SANDBOX [COMMAND...]", "Log in to a sandbox with ssh, whatever its template",
          command_ssh, BIT(OPTION_USER), 1, REST_MAY_BE_PROGRAM },
        { "ssh-config", "", "Print the lines of ~/.ssh/config that make NAME.sandbox a host for ssh, scp and rsync",
          command_ssh_config, 0, 0, REST_NONE },
        { "ssh-proxy", "HOST", "Carry one SSH connection on standard input and output; those lines run this",
          command_ssh_proxy, BIT(OPTION_USER), 1, REST_NONE },
        { "process ls", "SANDBOX", "List the commands that run in a sandbox",
          command_process_list, 0, 1, REST_NONE },
        { "process kill", "SANDBOX PROCESS", "Kill one, with its descendants",
          command_process_kill, BIT(OPTION_SIGNAL), 2, REST_NONE },
        { "files", "SANDBOX [DIRECTORY]", "List a directory of a sandbox",
          command_file_list, BIT(OPTION_USER), 1, REST_REPEATS },
        { "cp", "SOURCE TARGET", "Copy a file or a directory; one of the two is SANDBOX:PATH",
          command_copy, BIT(OPTION_USER), 2, REST_NONE },
        { "pause", "SANDBOX...", "Freeze, with the memory left in place",
          command_action, 0, 1, REST_REPEATS },
        { "suspend", "SANDBOX...", "Save memory and disk, and end the VM",
          command_action, 0, 1, REST_REPEATS },
        { "wake", "SANDBOX...", "Run again, from any state",
          command_action, 0, 1, REST_REPEATS },
        { "stop", "SANDBOX...", "End the VM and keep only the disk",
          command_action, 0, 1, REST_REPEATS },
        { "kill", "SANDBOX...", "The same at once, without syncing the disk",
          command_action, 0, 1, REST_REPEATS },
        { "start", "SANDBOX...", "Boot a stopped sandbox",
          command_action, 0, 1, REST_REPEATS },
        { "rm", "SANDBOX...", "Delete sandboxes with their disks",
          command_remove, 0, 1, REST_REPEATS },
        { "grow", "SANDBOX MIB", "Grow a sandbox's disk to that size",
          command_grow, 0, 2, REST_NONE },
        { "resize", "SANDBOX", "Change its vCPUs or memory, for its next start",
          command_resize, BIT(OPTION_VCPU) | BIT(OPTION_MEMORY), 1, REST_NONE },
        { "timeout", "SANDBOX TIME", "Change its idle timeout, and restart that clock",
          command_timeout, 0, 2, REST_NONE },
        { "checkpoint create", "SANDBOX", "Save memory and disk while it runs on, and print the checkpoint's ID",
          command_checkpoint_create, BIT(OPTION_NAME) | BIT(OPTION_DISK_ONLY), 1, REST_NONE },
        { "checkpoint every", "SANDBOX TIME|never", "Make checkpoints at that interval",
          command_checkpoint_every, BIT(OPTION_KEEP_LAST) | BIT(OPTION_DISK_ONLY), 2, REST_NONE },
        { "checkpoint ls", "SANDBOX", "List a sandbox's checkpoints, newest first",
          command_checkpoint_list, 0, 1, REST_NONE },
        { "checkpoint rm", "SANDBOX CHECKPOINT", "Delete a checkpoint",
          command_checkpoint_remove, 0, 2, REST_NONE },
        { "rollback", "SANDBOX CHECKPOINT", "Take a sandbox back to a checkpoint, and run it",
          command_rollback, 0, 2, REST_NONE },
        { "port-forward", "SANDBOX [LOCAL:]PORT", "Join a port of 127.0.0.1 to one of a sandbox, until interrupted",
          command_port_forward, 0, 2, REST_NONE },
        { "port open", "SANDBOX PORT", "Expose a port, and print its URL and the header that lets a client in",
          command_port_open, BIT(OPTION_PUBLIC) | BIT(OPTION_KEEP_HOST), 2, REST_NONE },
        { "port link", "SANDBOX PORT", "Print a link that opens a private port in a browser, for five minutes",
          command_port_link, 0, 2, REST_NONE },
        { "port close", "SANDBOX PORT", "Close it, and cut its connections",
          command_port_close, 0, 2, REST_NONE },
        { "port ls", "SANDBOX", "List the ports that were opened or closed",
          command_port_list, 0, 1, REST_NONE },
        { "template ls", "", "List templates and their tags",
          command_template_list, BIT(OPTION_SHARED), 0, REST_NONE },
        { "template build", "NAME [DIRECTORY]", "Build a template, show the log, and print the build's ID",
          command_template_build, BUILD_OPTIONS, 1, REST_REPEATS },
        { "template logs", "NAME [BUILD]", "Show the log of a build, or of the latest, to its end",
          command_template_logs, BIT(OPTION_SHARED), 1, REST_REPEATS },
        { "template tag", "NAME[:TAG]|BUILD TAG", "Move a tag to a build",
          command_template_tag, BIT(OPTION_SHARED), 2, REST_NONE },
        { "template rm", "NAME...", "Delete templates with their builds",
          command_template_remove, BIT(OPTION_SHARED), 1, REST_REPEATS },
        { "upload ls", "", "List what was uploaded for builds",
          command_upload_list, 0, 0, REST_NONE },
        { "upload rm", "UPLOAD...", "Delete uploads, by their IDs or hashes",
          command_upload_remove, 0, 1, REST_REPEATS },
        { "volume create", "NAME MIB", "Create a volume and print its ID",
          command_volume_create, 0, 2, REST_NONE },
        { "volume ls", "", "List volumes",
          command_volume_list, 0, 0, REST_NONE },
        { "volume grow", "VOLUME MIB", "Grow a volume to that size",
          command_volume_grow, 0, 2, REST_NONE },
        { "volume rotate", "VOLUME", "End all tokens for a volume's contents",
          command_volume_rotate, 0, 1, REST_NONE },
        { "volume rm", "VOLUME...", "Delete volumes with their files",
          command_volume_remove, 0, 1, REST_REPEATS },
        { "net show", "SANDBOX", "Print the network policy in force, with its defaults and ceilings",
          command_net_show, 0, 1, REST_NONE },
        { "net check", "SANDBOX [METHOD] URL", "Name the rule that would decide a request, without sending it",
          command_net_check, BIT(OPTION_BODY) | BIT(OPTION_IP), 2, REST_REPEATS },
        { "net suggest", "SANDBOX", "Print the narrowest policy that would have allowed its network log",
          command_net_suggest, BIT(OPTION_PROFILE), 1, REST_NONE },
        { "net set", "SANDBOX", "Replace its policy, and cut what is no longer allowed",
          command_net_set, POLICY_OPTIONS, 1, REST_NONE },
        { "net log", "[SANDBOX]", "List egress decisions and credential uses, oldest first",
          command_net_log, 0, 0, REST_REPEATS },
        { "net settings", "[FILE]", "Print or replace the egress settings of the node, or of an organization",
          command_net_settings, BIT(OPTION_ORG), 0, REST_REPEATS },
        { "profile ls", "", "List the profiles that a policy can name",
          command_profile_list, 0, 0, REST_NONE },
        { "profile set", "NAME FILE", "Create or replace a profile",
          command_profile_set, 0, 2, REST_NONE },
        { "profile rm", "NAME", "Delete a profile",
          command_profile_remove, 0, 1, REST_NONE },
        { "secret create", "NAME", "Store the secret on standard input, and print its credential's ID",
          command_secret_create, BIT(OPTION_RATE) | BIT(OPTION_HOST) | BIT(OPTION_ARN), 1, REST_NONE },
        { "secret rotate", "SECRET", "Replace it with the one on standard input",
          command_secret_rotate, 0, 1, REST_NONE },
        { "secret limit", "SECRET COUNT/TIME|none", "Change its rate limit",
          command_secret_limit, 0, 2, REST_NONE },
        { "secret hosts", "SECRET HOST,...|none", "Replace the hosts that it may be sent to",
          command_secret_hosts, 0, 2, REST_NONE },
        { "secret ls", "", "List credentials, without their secrets",
          command_secret_list, 0, 0, REST_NONE },
        { "secret rm", "SECRET", "Delete a credential",
          command_secret_remove, 0, 1, REST_NONE },
        { "events", "", "List the organization's events, oldest first",
          command_events, BIT(OPTION_AFTER) | BIT(OPTION_FOLLOW), 0, REST_NONE },
        { "webhook create", "URL", "Have events posted there, and print the signing secret, this once",
          command_webhook_create, BIT(OPTION_TYPE), 1, REST_NONE },
        { "webhook ls", "", "List webhooks, and how their deliveries go",
          command_webhook_list, 0, 0, REST_NONE },
        { "webhook rm", "WEBHOOK...", "Delete webhooks, by ID or URL",
          command_webhook_remove, 0, 1, REST_REPEATS },
        { "usage", "", "List the CPU, memory, storage and traffic that were used",
          command_usage, BIT(OPTION_SINCE) | BIT(OPTION_UNTIL) | BIT(OPTION_BY) | BIT(OPTION_ALL) | BIT(OPTION_CSV), 0, REST_NONE },
        { "limits", "[NAME=VALUE...]", "Show quotas and their use, or change an organization's",
          command_limits, BIT(OPTION_ORG), 0, REST_REPEATS },
        { "login", "[URL]", "Store a node, and the key or the password's token; it reads either from standard input",
          command_login, BIT(OPTION_EMAIL), 0, REST_REPEATS },
        { "logout", "", "Forget them",
          command_logout, 0, 0, REST_NONE },
        { "whoami", "", "Show the key's organization, role, scopes, expiry and bounds",
          command_whoami, 0, 0, REST_NONE },
        { "passwd", "", "Change your password",
          command_passwd, 0, 0, REST_NONE },
        { "user create", "ADDRESS", "Create a user, with the password on standard input",
          command_user_create, BIT(OPTION_ROLE) | BIT(OPTION_ORG), 1, REST_NONE },
        { "user ls", "", "List users",
          command_user_list, 0, 0, REST_NONE },
        { "user set", "USER", "Change a user's role, or without --role the password",
          command_user_set, BIT(OPTION_ROLE), 1, REST_NONE },
        { "user rm", "USER...", "Delete users",
          command_user_remove, 0, 1, REST_REPEATS },
        { "key create", "NAME", "Create an API key and print it, this once",
          command_key_create, BIT(OPTION_ROLE) | BIT(OPTION_ORG) | BIT(OPTION_SCOPE) | BIT(OPTION_EXPIRES) |
          BIT(OPTION_AGENT) | BOUND_OPTIONS, 1, REST_NONE },
        { "key mint", "NAME", "Mint a narrower key for one task, which ends in an hour or with yours",
          command_key_mint, BIT(OPTION_SCOPE) | BIT(OPTION_EXPIRES) | BOUND_OPTIONS, 1, REST_NONE },
        { "key set", "KEY", "Change a key's bounds, also for its running sandboxes",
          command_key_set, BOUND_OPTIONS, 1, REST_NONE },
        { "key ls", "", "List API keys; without an admin key, those that you have minted",
          command_key_list, 0, 0, REST_NONE },
        { "key rm", "KEY...", "Revoke API keys",
          command_key_remove, 0, 1, REST_REPEATS },
        { "org create", "NAME", "Create an organization and print its ID",
          command_org_create, BIT(OPTION_SECRET_ARN), 1, REST_NONE },
        { "org ls", "", "List organizations",
          command_org_list, 0, 0, REST_NONE },
        { "org rename", "ORG NAME", "Rename an organization",
          command_org_rename, 0, 2, REST_NONE },
        { "org secret-arns", "ORG PATTERN...|none", "Replace the ARNs of the secrets in AWS that it may use",
          command_org_secret_arns, 0, 2, REST_REPEATS },
        { "org suspend", "ORG", "Refuse its keys and tokens, and suspend its sandboxes",
          command_org_act, 0, 1, REST_NONE },
        { "org resume", "ORG", "Let it in again",
          command_org_act, 0, 1, REST_NONE },
        { "org rm", "ORG", "Delete an organization with all that it holds",
          command_org_remove, BIT(OPTION_ERASE) | BIT(OPTION_NO_WAIT), 1, REST_NONE },
        { "org ps", "", "List the sandboxes of all organizations, or of one",
          command_org_list_sandboxes, BIT(OPTION_ORG), 0, REST_NONE },
        { "org stop", "SANDBOX...", "Stop sandboxes of any organization, and keep their disks",
          command_org_end_sandboxes, 0, 1, REST_REPEATS },
        { "org kill", "SANDBOX...", "The same at once, without syncing the disks",
          command_org_end_sandboxes, 0, 1, REST_REPEATS },
        { "audit", "", "List admin actions and sign-ins, newest first",
          command_audit, 0, 0, REST_NONE },
        { "pool ls", "", "List the warm pools",
          command_pool_list, 0, 0, REST_NONE },
        { "pool set", "NAME SIZE", "Keep that many VMs ready, of the template of that name or of another",
          command_pool_set, BIT(OPTION_TEMPLATE) | BIT(OPTION_ORG) | SIZE_OPTIONS, 2, REST_NONE },
        { "pool rm", "NAME", "Delete a warm pool",
          command_pool_remove, 0, 1, REST_NONE },
        { "apply", "FILE", "Bring organizations, templates and warm pools in line with a JSON file",
          command_apply, 0, 1, REST_NONE },
        { "bench", "", "Time creates, commands, suspends, checkpoints and forks on this node",
          command_bench, BIT(OPTION_SAMPLES) | BIT(OPTION_TEMPLATE) | SIZE_OPTIONS, 0, REST_NONE },
        { "status", "", "Show whether the node is ready, its driver, and how full it is",
          command_status, 0, 0, REST_NONE },
        { "doctor", "", "Check the node, from the connection to a command in a new sandbox",
          command_doctor, 0, 0, REST_NONE },
        { "api", "METHOD PATH [JSON|FILE]", "Call any route, and print the answer as it comes",
          command_api, BIT(OPTION_FOLLOW), 2, REST_REPEATS },
        { "completion", "", "Print the completion for bash",
          command_completion, 0, 0, REST_NONE },
        { "manual", "", "Print the manual page, for 'man -l -'",
          command_manual, 0, 0, REST_NONE },

        { "node status", "", "Show the node's release, addresses, storage and warnings",
          command_node_status, ANY_NODE, 0, REST_NONE },
        { "node settings", "", "Print the settings that differ from the defaults",
          command_node_settings, ANY_NODE, 0, REST_NONE },
        { "node set", "NAME=VALUE...", "Change settings; an empty value restores the default",
          command_node_set, ANY_NODE | BIT(OPTION_CONFIRM_WITHIN), 1, REST_REPEATS },
        { "node confirm", "", "Keep the network change that is on trial",
          command_node_confirm, ANY_NODE, 0, REST_NONE },
        { "node check", "FILE", "Check a settings file, with no node",
          command_node_check, 0, 1, REST_NONE },
        { "node trust", "FINGERPRINT", "Print the node's CA certificate, if it has the fingerprint on the console",
          command_node_trust, 0, 1, REST_NONE },
        { "node claim", "CODE FILE", "Set up a new node, with the code on its console and a settings file",
          command_node_claim, 0, 2, REST_NONE },
        { "node certificate", "[CHAIN KEY]", "Show the certificate, or serve your own",
          command_node_certificate, ANY_NODE | BIT(OPTION_DROP), 0, REST_REPEATS },
        { "node recovery-key", "", "Print the recovery key of the encrypted disks",
          command_node_recovery_key, ANY_NODE | BIT(OPTION_SAVED), 0, REST_NONE },
        { "node disks", "", "List the machine's disks",
          command_node_disks, ANY_NODE, 0, REST_NONE },
        { "node add-disk", "DISK", "Add a disk to the pool, or replace one",
          command_node_change_pool, ANY_NODE | BIT(OPTION_ERASE) | BIT(OPTION_MIRROR) | BIT(OPTION_REPLACE) | BIT(OPTION_NO_WAIT), 1, REST_NONE },
        { "node mirror", "", "Mirror the pool and the system disk",
          command_node_change_pool, ANY_NODE | BIT(OPTION_NO_WAIT), 0, REST_NONE },
        { "node scrub", "", "Start to check and repair the pool",
          command_node_scrub, ANY_NODE, 0, REST_NONE },
        { "node selftest", "", "Try to get around the egress gateway, from a new sandbox",
          command_node_selftest, ANY_NODE, 0, REST_NONE },
        { "node support-bundle", "FILE", "Save the node's logs and state, without secrets, as a .tar.gz",
          command_node_support_bundle, 0, 1, REST_NONE },
        { "node upgrade", "FILE|URL", "Install a release, reboot, and wait for its health check",
          command_node_upgrade, ANY_NODE | BIT(OPTION_NO_REBOOT) | BIT(OPTION_NO_WAIT), 1, REST_NONE },
        { "node rollback", "", "Go back to the older release",
          command_node_restart, ANY_NODE | BIT(OPTION_NO_WAIT), 0, REST_NONE },
        { "node reboot", "", "Suspend the sandboxes, reboot, and wake them",
          command_node_restart, ANY_NODE | BIT(OPTION_NO_WAIT), 0, REST_NONE },
        { "node poweroff", "", "Suspend the sandboxes and power off; the next boot wakes them",
          command_node_power_off, ANY_NODE, 0, REST_NONE },
        { "node factory-reset", "HOSTNAME", "Destroy all data and settings of the node of that name",
          command_node_factory_reset, ANY_NODE, 1, REST_NONE },
        { "node backup", "FILE", "Save the node in an encrypted archive",
          command_node_backup, 0, 1, REST_NONE },
        { "node restore", "FILE", "Make the node what the archive holds",
          command_node_restore, BIT(OPTION_ERASE), 1, REST_NONE },

        { "rack init", "", "Make this node the first of a rack",
          command_rack_init, ANY_NODE | BIT(OPTION_ADDRESS), 0, REST_NONE },
        { "rack status", "", "Show the rack's nodes, database, store and backups",
          command_rack_status, 0, 0, REST_NONE },
        { "rack token", "", "Print a token with which nodes can join, for an hour",
          command_rack_token, BIT(OPTION_EXPIRES) | BIT(OPTION_USES), 0, REST_NONE },
        { "rack store", "URL [ACCESS_KEY]", "Keep snapshots in S3, by the nodes' AWS identity or the secret key on standard input",
          command_rack_store, BIT(OPTION_REGION) | BIT(OPTION_CA) | BIT(OPTION_SESSION_TOKEN), 1, REST_REPEATS },
        { "rack scrub", "", "Check and mend all that is in the store, in the background",
          command_rack_scrub, 0, 0, REST_NONE },
        { "rack backups", "TIME|now|never", "Back the database up to the store at that interval",
          command_rack_backups, BIT(OPTION_KEEP_LAST), 1, REST_NONE },
        { "rack ca", "", "Print the CA that your own PostgreSQL must trust",
          command_rack_ca, 0, 0, REST_NONE },
        { "rack database", "HOST[:PORT]...", "Move the database to your own PostgreSQL, or change its hosts",
          command_rack_database, BIT(OPTION_CA) | BIT(OPTION_USER), 1, REST_REPEATS },
        { "rack upgrade", "URL", "Upgrade the nodes in turn, and stop at the first that fails",
          command_rack_upgrade, BIT(OPTION_NO_DRAIN), 1, REST_NONE },
        { "node join", "TOKEN", "Join a rack, and give up the node's own keys and data",
          command_node_join, BIT(OPTION_ADDRESS) | BIT(OPTION_ERASE), 1, REST_NONE },
        { "node standby", "", "Keep the standby of the rack's database",
          command_node_standby, ANY_NODE | BIT(OPTION_NO_WAIT), 0, REST_NONE },
        { "node promote", "", "Make this node's standby the rack's database",
          command_node_promote, ANY_NODE | BIT(OPTION_FORCE), 0, REST_NONE },
        { "node cordon", "NODE", "Place nothing new on a node",
          command_node_act, 0, 1, REST_NONE },
        { "node uncordon", "NODE", "Place on it again",
          command_node_act, 0, 1, REST_NONE },
        { "node drain", "NODE", "Cordon it, and move its sandboxes and volumes to other nodes",
          command_node_act, BIT(OPTION_NO_WAIT), 1, REST_NONE },
        { "node fence", "NODE", "Give a lost node up, and start its sandboxes elsewhere from the store",
          command_node_act, BIT(OPTION_ERASE), 1, REST_NONE },
        { "node remove", "NODE", "Take an empty node out of the rack",
          command_node_act, 0, 1, REST_NONE },
        {},
};
/* clang-format on */

static int command_completion(Api *, const Options *) {
        help_print_completion(commands);
        return 0;
}

static int command_manual(Api *, const Options *) {
        help_print_manual(commands);
        return 0;
}

static int run(int argc, char **argv) {
        auto_cleanup(options_done) Options options = {};
        int r = options_parse(commands, argc, argv, &options);
        if (r < 0)
                return r;

        if (options.value[OPTION_VERSION]) {
                printf("spacectl %s\n", release_version());
                return 0;
        }
        if (options.value[OPTION_HELP]) {
                if (options.command)
                        help_print_command(options.command);
                else
                        help_print_overview(commands);
                return 0;
        }

        auto_cleanup(api_done) Api api = {};
        r = api_init(&api, !STR_IN_SET(options.command->name, "node check", "node trust", "node claim",
                                       "login", "logout", "completion", "manual", "ssh-config"));
        if (r >= 0 && options.value[OPTION_NODE]) {
                Id node = {};

                r = node_resolve(&api, options.value[OPTION_NODE], &node);
                text_set(api.management.node, "%.36s", node.text);
                options.value[OPTION_NODE] = api.management.node;
        }
        return r < 0 ? r : options.command->run(&api, &options);
}

int main(int argc, char **argv) {
        /* Decides which characters of a name are printable. */
        (void) setlocale(LC_CTYPE, "");

        int r = run(argc, argv);
        if (fflush(stdout) != 0 || ferror(stdout))
                r = report(-EIO, "cannot write the output: %s", strerror(errno));
        return r < 0 ? EXIT_OWN_FAILURE : r;
}

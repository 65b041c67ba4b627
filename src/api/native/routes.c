/* routes.c: see routes.h. */
#include "api/native/routes.h"

#include "api/native/handlers.h"

#define S "/sandboxes/{sandbox_id}"
#define K ROUTE_IDEMPOTENT
#define RESUMABLE (ROUTE_STREAMS | ROUTE_RESUMES)

/* clang-format off */
#define ACTION(verb, tier, operation_id, summary) \
        { "POST", S ":" verb, ACCESS_KEY, tier, K, 202, NULL, "OperationHandle", handle_sandbox_action, \
          operation_id, summary }

const Route routes[] = {
        { "POST", "/sandboxes", ACCESS_KEY, TIER_SUPPORTED, K, 202, "CreateSandbox", "OperationHandle",
          handle_create_sandbox, "createSandbox", "Create a sandbox" },
        { "GET", "/sandboxes", ACCESS_KEY, TIER_SUPPORTED, ROUTE_PAGED, 200, NULL, "Sandbox",
          handle_list_sandboxes, "listSandboxes", "List sandboxes, newest first" },
        { "GET", S, ACCESS_KEY, TIER_SUPPORTED, 0, 200, NULL, "Sandbox",
          handle_get_sandbox, "getSandbox", "Get a sandbox" },
        { "PATCH", S, ACCESS_KEY, TIER_INCUBATING, K, 202, "UpdateSandbox", "OperationHandle",
          handle_update_sandbox, "updateSandbox", "Change a sandbox's metadata, resources or policies" },
        { "DELETE", S, ACCESS_KEY, TIER_SUPPORTED, K, 202, NULL, "OperationHandle",
          handle_delete_sandbox, "deleteSandbox", "Delete a sandbox and its disk" },

        ACTION("pause",   TIER_SUPPORTED,  "pauseSandbox",   "Freeze a sandbox, and keep it in memory"),
        ACTION("suspend", TIER_SUPPORTED,  "suspendSandbox", "Save a sandbox's memory and disk, and end its VM"),
        ACTION("wake",    TIER_SUPPORTED,  "wakeSandbox",    "Run a paused, suspended or stopped sandbox"),
        ACTION("resume",  TIER_INCUBATING, "resumeSandbox",  "Run a paused sandbox"),
        ACTION("restore", TIER_INCUBATING, "restoreSandbox", "Run a suspended sandbox"),
        ACTION("start",   TIER_INCUBATING, "startSandbox",   "Boot a stopped sandbox from its disk"),
        ACTION("stop",    TIER_INCUBATING, "stopSandbox",    "Sync a sandbox's disk, and drop its memory"),
        ACTION("kill",    TIER_INCUBATING, "killSandbox",    "Drop a sandbox's memory at once"),

        { "POST", S ":set_timeout", ACCESS_KEY, TIER_INCUBATING, K, 200, "SetTimeout", "Timeout",
          handle_set_timeout, "setSandboxTimeout", "Change the idle timeout, and restart its clock" },
        { "GET", S "/network-policy", ACCESS_KEY, TIER_INCUBATING, 0, 200, NULL, "NetworkPolicy",
          handle_get_network_policy, "getNetworkPolicy", "Get the stored network policy" },
        { "GET", S "/transitions", ACCESS_KEY, TIER_INCUBATING, ROUTE_PAGED, 200, NULL, "Transition",
          handle_list_transitions, "listSandboxTransitions", "List state changes with their reasons, oldest first" },
        { "GET", S "/stats", ACCESS_KEY, TIER_INCUBATING, 0, 200, NULL, "Stats",
          handle_get_stats, "getSandboxStats", "Get a running sandbox's limits and use, as its guest reports them" },
        { "GET", S "/metrics-stream", ACCESS_KEY, TIER_FULL, ROUTE_STREAMS, 200, NULL, NULL,
          handle_stream_stats, "streamSandboxMetrics", "Stream the stats, once a second" },
        { "GET", S "/lifecycle-events", ACCESS_KEY, TIER_FULL, ROUTE_STREAMS, 200, NULL, NULL,
          handle_lifecycle_events, "streamSandboxLifecycleEvents", "Stream the events of a sandbox's operations" },

        { "GET", "/operations/{operation_id}", ACCESS_KEY, TIER_SUPPORTED, 0, 200, NULL, "Operation",
          handle_get_operation, "getOperation", "Get an operation" },
        { "GET", "/operations/{operation_id}/events", ACCESS_KEY, TIER_INCUBATING, ROUTE_PAGED | RESUMABLE, 200,
          NULL, "OperationEvent", handle_operation_events, "listOperationEvents", "List or stream its events" },

        { "POST", S "/commands", ACCESS_KEY, TIER_SUPPORTED, K | RESUMABLE, 201, "CreateCommand", "Command",
          handle_create_command, "createCommand", "Create a command, which starts at its first attach" },
        { "POST", S "/process-sessions", ACCESS_KEY, TIER_INCUBATING, K, 201, "CreateCommand", "Session",
          handle_create_session, "createProcessSession", "Create a command, and get it as a session" },
        { "GET", S "/sessions", ACCESS_KEY, TIER_INCUBATING, ROUTE_PAGED | ROUTE_FILTERS_KIND, 200, NULL, "Session",
          handle_list_sessions, "listSessions", "List sessions, newest first" },
        { "GET", S "/sessions/{session_id}", ACCESS_KEY, TIER_INCUBATING, 0, 200, NULL, "Session",
          handle_get_session, "getSession", "Get a session" },
        { "POST", S "/sessions/{session_id}:attach", ACCESS_KEY, TIER_INCUBATING, 0, 200, NULL, "Session",
          handle_renew_session, "renewSessionToken", "Replace a session's attach token" },
        { "DELETE", S "/sessions/{session_id}", ACCESS_KEY, TIER_INCUBATING, 0, 200, NULL, "Session",
          handle_revoke_session, "revokeSession", "Revoke a session, and close its streams" },
        { "GET", "/sessions/{session_id}/events", ACCESS_SESSION, TIER_SUPPORTED, RESUMABLE, 200, NULL, NULL,
          handle_session_events, "streamSessionEvents", "Stream a command's output and exit" },

        { "GET", S "/processes", ACCESS_KEY, TIER_SUPPORTED, ROUTE_PAGED, 200, NULL, "Process",
          handle_list_processes, "listProcesses", "List the commands that run" },
        { "GET", S "/processes/{process_id}", ACCESS_KEY, TIER_SUPPORTED, 0, 200, NULL, "Process",
          handle_get_process, "getProcess", "Get a command that runs or has just ended" },
        { "POST", S "/processes/{process_id}:signal", ACCESS_KEY, TIER_SUPPORTED, 0, 200, "Signal", "Ok",
          handle_signal_process, "signalProcess", "Signal a command's process group" },
        { "POST", S "/processes/{process_id}:kill", ACCESS_KEY, TIER_SUPPORTED, 0, 200, NULL, "Ok",
          handle_signal_process, "killProcess", "Kill a command and all its descendants" },

        { "GET", "/status", ACCESS_KEY, TIER_INCUBATING, 0, 200, NULL, "Status",
          handle_get_status, "getStatus", "Get the node's version, driver and readiness" },
        { "GET", "/templates", ACCESS_KEY, TIER_INCUBATING, ROUTE_PAGED, 200, NULL, "Template",
          handle_list_templates, "listTemplates", "List templates" },
        { "GET", "/templates/{name}", ACCESS_KEY, TIER_INCUBATING, 0, 200, NULL, "Template",
          handle_get_template, "getTemplate", "Get a template" },

        { "POST", "/organizations", ACCESS_ADMIN, TIER_FULL, 0, 201, "CreateOrganization", "Organization",
          handle_create_organization, "createOrganization", "Create an organization" },
        { "GET", "/organizations", ACCESS_ADMIN, TIER_FULL, ROUTE_PAGED, 200, NULL, "Organization",
          handle_list_organizations, "listOrganizations", "List organizations" },
        { "POST", "/api-keys", ACCESS_ADMIN, TIER_FULL, 0, 201, "CreateKey", "Key",
          handle_create_key, "createApiKey", "Create an API key" },
        { "GET", "/api-keys", ACCESS_ADMIN, TIER_FULL, ROUTE_PAGED, 200, NULL, "Key",
          handle_list_keys, "listApiKeys", "List the API keys of all organizations" },
        { "DELETE", "/api-keys/{key_id}", ACCESS_ADMIN, TIER_FULL, 0, 200, NULL, "Ok",
          handle_delete_key, "deleteApiKey", "Revoke an API key" },

        /* space-admin has a method for each of these, named as its operation. */
        { "GET", "/node", ACCESS_ADMIN, TIER_FULL, 0, 200, NULL, "Node",
          handle_appliance_call, "getNode", "Get the node's hardware, storage, releases and warnings" },
        { "GET", "/node/settings", ACCESS_ADMIN, TIER_FULL, 0, 200, NULL, "Settings",
          handle_appliance_call, "getSettings", "Get the settings that differ from the defaults" },
        { "PATCH", "/node/settings", ACCESS_ADMIN, TIER_FULL, 0, 200, "ChangeSettings", "Settings",
          handle_appliance_call, "changeSettings", "Change settings; a network change is on trial" },
        { "POST", "/node/settings:confirm", ACCESS_ADMIN, TIER_FULL, 0, 200, NULL, "Settings",
          handle_appliance_call, "confirmSettings", "Keep the network change that is on trial" },
        { "PUT", "/node/certificate", ACCESS_ADMIN, TIER_FULL, 0, 200, "UploadCertificate", "Certificate",
          handle_appliance_call, "uploadCertificate", "Serve a certificate of your own" },
        { "DELETE", "/node/certificate", ACCESS_ADMIN, TIER_FULL, 0, 200, NULL, "Certificate",
          handle_appliance_call, "dropCertificate", "Go back to one from the node's CA" },
        { "GET", "/node/recovery-key", ACCESS_ADMIN, TIER_FULL, 0, 200, NULL, "RecoveryKey",
          handle_appliance_call, "getRecoveryKey", "Get the disks' recovery key" },
        { "DELETE", "/node/recovery-key", ACCESS_ADMIN, TIER_FULL, 0, 200, NULL, "Ok",
          handle_appliance_call, "forgetRecoveryKey", "Say that it is saved, and never show it again" },
        { "GET", "/node/disks", ACCESS_ADMIN, TIER_FULL, 0, 200, NULL, "Disks",
          handle_appliance_call, "listDisks", "List the machine's disks" },
        { "POST", "/node/pool:change", ACCESS_ADMIN, TIER_FULL, 0, 202, "ChangePool", "Job",
          handle_appliance_call, "changePool", "Add or replace a disk, or mirror the pool" },
        { "POST", "/node/pool:scrub", ACCESS_ADMIN, TIER_FULL, 0, 202, NULL, "Ok",
          handle_appliance_call, "scrubPool", "Check and repair the pool now" },
        { "GET", "/node/job", ACCESS_ADMIN, TIER_FULL, 0, 200, NULL, "Job",
          handle_appliance_call, "getJob", "Get the running or last job of this boot" },
        { "POST", "/node:upgrade", ACCESS_ADMIN, TIER_FULL, 0, 202, "Upgrade", "Job",
          handle_appliance_call, "upgradeNode", "Install a release from a URL" },
        { "PUT", "/node/bundle", ACCESS_ADMIN, TIER_FULL, ROUTE_UPLOADS, 202, NULL, "Job",
          handle_upload_bundle, "uploadBundle", "Install the release in the body; takes ?reboot=false" },
        { "POST", "/node:rollback", ACCESS_ADMIN, TIER_FULL, 0, 202, NULL, "Job",
          handle_appliance_call, "rollBackNode", "Go back to the older release" },
        { "POST", "/node:reboot", ACCESS_ADMIN, TIER_FULL, 0, 202, NULL, "Job",
          handle_appliance_call, "rebootNode", "Suspend the sandboxes, reboot, and wake them" },
        { "POST", "/node:factory-reset", ACCESS_ADMIN, TIER_FULL, 0, 202, "FactoryReset", "Job",
          handle_appliance_call, "resetNode", "Destroy all data and settings" },
        { "POST", "/node:backup", ACCESS_ADMIN, TIER_FULL, ROUTE_DOWNLOADS, 200, "Backup", NULL,
          handle_back_up, "backUpNode", "Get an encrypted archive of the node" },
        { "PUT", "/node/backup", ACCESS_ADMIN, TIER_FULL, ROUTE_UPLOADS, 202, NULL, "Job",
          handle_restore, "restoreNode", "Restore the body; takes Backup-Passphrase and ?erase=true" },

        { "GET", "/ca.crt", ACCESS_PUBLIC, TIER_FULL, ROUTE_AT_ROOT, 200, .handler = handle_get_ca },

        /* The tier says which document it is. */
        { "GET", "/openapi-m1.json", ACCESS_PUBLIC, TIER_SUPPORTED, ROUTE_AT_ROOT, 200, .handler = handle_get_openapi },
        { "GET", "/openapi.json", ACCESS_PUBLIC, TIER_INCUBATING, ROUTE_AT_ROOT, 200, .handler = handle_get_openapi },
        { "GET", "/openapi-full.json", ACCESS_KEY, TIER_FULL, ROUTE_AT_ROOT, 200, .handler = handle_get_openapi },
        {},
};
/* clang-format on */

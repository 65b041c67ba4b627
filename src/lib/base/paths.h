/* paths.h: where a node keeps things, and the fixed IDs of the users in units/space.sysusers. */
#pragma once

#define ESP "/efi"
#define ESP_MACHINE_ID ESP "/machine-id"
#define ESP_SETTINGS ESP "/space-node.conf"
#define ESP_FACTORY_RESET ESP "/factory-reset"

/* These persist. Until the node is set up, they are in memory. */
#define STATE "/var/lib/space"
#define POOL STATE "/pool"
#define NODE STATE "/node"
#define SETTINGS_FILE NODE "/settings.json"
#define IDENTITY NODE "/identity" /* The CA, certificates and ssh host key. */
#define POOL_ID_FILE NODE "/pool-id"
#define UPGRADE_FILE NODE "/upgrade.json"
#define POOL_STALE_FLAG NODE "/pool-stale" /* A disk of the mirror has missed writes. */
#define LAST_SCRUB_FILE NODE "/last-scrub.json"
#define RECOVERY_KEY_FILE NODE "/recovery-key"
#define RECOVERY_KEY_UNSAVED NODE "/recovery-key.unsaved"
#define ADMIN_KEY_UNSEEN NODE "/admin-key.unseen"
#define FIRST_KEY_FILE STATE "/postgresql/first-key.json"
#define NODE_ID_FILE STATE "/worker/node-id"
#define DISKS_GONE_FLAG STATE "/worker/disks-are-gone" /* From a backup that has no pool. */
#define LINK_STATE STATE "/link"
#define RACK STATE "/rack" /* Only a node of a rack has these. */
#define RACK_FILE RACK "/member.json"
#define RACK_CA_FILE RACK "/ca.pem"
#define JOIN_TOKENS_FILE RACK "/tokens.json"
#define JOINING_FILE NODE "/joining.json"   /* What the rack has sent, until all of it is in place. */
#define JOIN_REQUEST_FILE NODE "/join.json" /* From the set-up, which has no network yet. */

/* These last only until the next boot. */
#define RUNTIME "/run/space"
#define SYSTEM_DISK_FILE RUNTIME "/system-disk" /* Its kernel name. Only an appliance has the file. */
#define NETBOOT_SOURCE_FILE RUNTIME "/netboot"  /* The URL that the image came from. */
#define PENDING_SETTINGS_FILE RUNTIME "/pending-settings.json"
#define CLAIM_CODE_FILE RUNTIME "/claim-code"
#define NOTICE_FILE RUNTIME "/notice" /* What the consoles should say about the set-up. */
#define LOCKED_FLAG RUNTIME "/locked"
#define SET_UP_FLAG RUNTIME "/set-up"     /* The daemons start only with it. */
#define ON_TRIAL_FLAG RUNTIME "/on-trial" /* The running release has yet to pass its health check. */
#define OCI_FLAG RUNTIME "/oci"           /* The node was started from the OCI image. */
#define POD_FILE RUNTIME "/pod.json"      /* Only a pod of the Helm chart has it. */
#define SETTINGS_GIVEN_FLAG RUNTIME "/settings-are-given" /* Each start replaces them. */
#define SERVED_CERTIFICATE RUNTIME "/server.pem"
#define CA_CERTIFICATE RUNTIME "/ca.crt"
#define MANAGEMENT_ADDRESS_FILE RUNTIME "/management-address"
#define API_SOCKET RUNTIME "/api.socket"
#define TENANT_SOCKET RUNTIME "/api-tenant.socket" /* The API without its admin routes. */
#define CLAIM_SOCKET RUNTIME "/claim.socket"
#define RACK_RUNTIME RUNTIME "/rack" /* Also has a key and a certificate for the node, and for each role. */
#define MEMBER_FILE RACK_RUNTIME "/member.json"
#define MEMBER_ID_FILE RACK_RUNTIME "/node-id"
#define RACK_CA_CERTIFICATE RACK_RUNTIME "/ca.crt"
#define HOSTS_DATABASE_FLAG RACK_RUNTIME "/hosts-database"
#define NO_DATABASE_FLAG RACK_RUNTIME "/no-database"
#define DATABASE_PASSWORDS_FILE RACK_RUNTIME "/passwords.json" /* By the names in DATABASE_ROLES. */
#define DATABASE_TUNNEL RUNTIME "/database"

#define DATABASE_ROLES                                                                                       \
        "postgres", "space-api", "space-builder", "space-egress", "space-link", "space-webhooks",            \
                "space-worker"
#define NODE_NAME_SUFFIX ".node.invalid" /* This follows a node's ID in its certificate. */

#define POSTGRES_ID 543
#define WORKER_ID 702
#define INGRESS_ID 703
#define FETCH_ID 705
#define EGRESS_ID 707
#define WEBHOOKS_ID 709
#define LINK_ID 710

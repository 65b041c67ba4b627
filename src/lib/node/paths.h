/* paths.h: where a node keeps things, and the fixed IDs of the users in units/space.sysusers. */
#pragma once

#define ESP "/efi"
#define ESP_MACHINE_ID ESP "/machine-id"
#define ESP_SETTINGS ESP "/space-node.conf"
#define ESP_FACTORY_RESET ESP "/factory-reset"

/* These last. Until the node is set up they are in memory. */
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

/* These belong to one boot. */
#define RUNTIME "/run/space"
#define SYSTEM_DISK_FILE RUNTIME "/system-disk" /* Its kernel name. Only an appliance has the file. */
#define NETBOOT_SOURCE_FILE RUNTIME "/netboot"  /* The URL that the image came from. */
#define PENDING_SETTINGS_FILE RUNTIME "/pending-settings.json"
#define CLAIM_CODE_FILE RUNTIME "/claim-code"
#define NOTICE_FILE RUNTIME "/notice" /* What the consoles should say about the set-up. */
#define LOCKED_FLAG RUNTIME "/locked"
#define SET_UP_FLAG RUNTIME "/set-up" /* The daemons start only with it. */
#define SERVED_CERTIFICATE RUNTIME "/server.pem"
#define CA_CERTIFICATE RUNTIME "/ca.crt"
#define MANAGEMENT_ADDRESS_FILE RUNTIME "/management-address"
#define API_SOCKET RUNTIME "/api.socket"
#define TENANT_SOCKET RUNTIME "/api-tenant.socket" /* The API without its admin routes. */
#define CLAIM_SOCKET RUNTIME "/claim.socket"

#define POSTGRES_ID 543
#define INGRESS_ID 703
#define FETCH_ID 705

/* Left in the pool for the sandboxes that run, when deciding whether more may be stored. */
#define POOL_RESERVE_MIB 512

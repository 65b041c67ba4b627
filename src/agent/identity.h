/* identity.h: tells the guest's programs which sandbox they are in.
 *
 * A command gets that in its environment. These files are for the others: a server that was started before
 * the snapshot, a login that does not come through the agent, and whatever looks the host name up. */
#pragma once

#include "lib/base/json.h"

#define IDENTITY_JSON "/run/space-sandbox.json"
#define IDENTITY_SCRIPT "/run/space-sandbox.sh"

/* The line of /etc/hosts that names the sandbox. It has room for any host name, so that it can be changed in
 * place, and without a lock. */
#define HOSTS_LINE_START "127.0.1.1 "
#define HOSTS_NAME_WIDTH 64
#define HOSTS_LINE_END " # This sandbox\n"

/* They are opened at the boot and stay open, so that no user can put a FIFO in their place. */
typedef struct IdentityFiles {
        int json, script;
} IdentityFiles;

IdentityFiles identity_open(void);
void identity_publish(const IdentityFiles *files, const json_t *activation);

/* Puts the name into that line of /etc/hosts, if the file has it. Only a child of the agent may call this. */
void identity_update_hosts(const char *hostname);

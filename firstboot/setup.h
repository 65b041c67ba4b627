/* setup.h: from validated settings to a working node. The wizard, the file and the API all end here. */
#pragma once

#include "lib/node/node.h"

/* Whether the settings fit this machine. It names cards and disks exactly, and changes nothing else. */
int setup_check(json_t *settings, Fault *fault);

/* Makes the storage and stores the settings: all of it, or after a failure nothing. Or, with install_disk,
 * hands them to a copy of the system on that disk. The caller holds node_lock(). */
int setup_commit(const json_t *settings, Fault *fault);

/* Starts the node, or reboots into the copy. The node's address may change. */
int setup_finish(const json_t *settings, Fault *fault);

/* admin_key and recovery_key, each until the operator has said that it is saved. The second only in the boot
 * that made it: a stolen machine must not show it. */
json_t *setup_unseen_secrets(void);
void setup_forget_secrets(const json_t *shown);

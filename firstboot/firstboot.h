/* firstboot.h: x */
#pragma once

#include "lib/base/json.h"
#include "lib/node/node.h"

/* boot.c */

/* Opens the storage if there is one, and writes the settings, or the defaults, where the node's programs
 * look. */
int boot_prepare(Fault *fault);

/* The rest of that, for a node that the TPM left locked. */
int boot_unlock(const char *typed_recovery_key, Fault *fault);

/* Brings a node that has just got its state from the defaults to its settings, and starts its services. */
int boot_activate(Fault *fault);

/* setup.c */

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

/* unattended.c */

/* Returns when the node is set up, by whatever means, or when there is no file to wait for. A mistake is
 * shown on the consoles and the file is read again, so that it can be corrected on its server. */
int unattended_run(Fault *fault);

/* status.c */

/* The Node of schemas.json, without its disks. */
json_t *status_describe(void);

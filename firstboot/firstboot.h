/* firstboot.h: the boot and the set-up of a node, as a library for space-admin and space-console.
 *
 * Every boot opens the storage and turns the settings into files in /run. A node that has no storage yet
 * waits to be set up, in one of three ways: by the wizard on its console, by a settings file, or by a claim
 * through the API. All three call setup_check(), setup_commit() and setup_finish(), in that order.
 *
 * This library uses upgrade/ and src/lib. It runs as root, and blocks. */
#pragma once

#include "lib/base/json.h"
#include "lib/node/node.h"

/* boot.c */

/* Opens the storage if there is one, and writes the settings, or the defaults, where the node's programs
 * look. */
int boot_prepare(Fault *fault);

/* Does the rest of boot_prepare() for a node that the TPM left locked. */
int boot_unlock(const char *typed_recovery_key, Fault *fault);

/* Brings a node that has just got its state from the defaults to its settings, and starts its services. */
int boot_activate(Fault *fault);

/* setup.c */

/* Checks that the settings fit this machine, and replaces the names of cards and disks in them with exact
 * ones. It changes nothing on the machine. */
int setup_check(json_t *settings, Fault *fault);

/* Makes the storage and stores the settings: all of it, or after a failure nothing. With install_disk, it
 * instead copies the system to that disk and hands the settings on. The caller holds node_lock(). */
int setup_commit(const json_t *settings, Fault *fault);

/* Starts the node, or reboots into the copy. The node's address may change. */
int setup_finish(const json_t *settings, Fault *fault);

/* Returns admin_key and recovery_key, each until the operator has said that it is saved. The recovery key is
 * given only in the boot that made it, so that a stolen machine does not show it. */
json_t *setup_unseen_secrets(void);
void setup_forget_secrets(const json_t *shown);

/* unattended.c */

/* Sets the node up from a settings file. It returns when the node is set up, by whatever means, or when there
 * is no file to wait for. A mistake is shown on the consoles and the file is read again, so that it can be
 * corrected on its server. */
int unattended_run(Fault *fault);

/* status.c */

/* Returns the API's Node, without its disks. It runs no program, so it may be called often. */
json_t *status_describe(void);

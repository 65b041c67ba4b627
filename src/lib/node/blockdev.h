/* blockdev.h: the block device on which a file system lives: a partition itself, or its LUKS mapping.
 *
 * One recovery key opens all of a node's encrypted partitions. The TPM opens the state, and the state holds
 * that key. */
#pragma once

#include "lib/node/node.h"

#define RECOVERY_KEY_GROUPS 10

/* A partition is an item of partitions_list(). A NULL key means no encryption. */
int blockdev_create(const json_t *partition, const char *key, Fault *fault);
int blockdev_open(const json_t *partition, const char *key, Fault *fault);
void blockdev_close(const json_t *partition);

/* Limits an open mapping to that many bytes, so that its partition can be made smaller. */
int blockdev_shrink(const json_t *partition, int64_t size, const char *key, Fault *fault);

bool blockdev_is_encrypted(const json_t *partition);
Name blockdev_path(const json_t *partition);

/* NULL if the node is not encrypted. */
const char *recovery_key_load(Name *buffer);

bool tpm_exists(void);
int tpm_enroll(const json_t *partition, const char *key, Fault *fault);
int tpm_open(const json_t *partition, Fault *fault);

/* Makes the TPM refuse to unlock anything until the next boot. Someone who boots the node with a forged
 * state, and an ssh key in it, then gets a shell but not the real state's key. */
int tpm_withdraw(Fault *fault);

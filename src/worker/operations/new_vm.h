/* new_vm.h: giving a job's sandbox a new VM, and the guest its identity. */
#pragma once

#include "worker/operations/job.h"

/* A sandbox of an older release has none of its own. NULL if its template is gone too. */
const json_t *manifest_of(const Job *job);

/* Fails at once where a boot would fail only at its deadline. */
int require_working_driver(Job *job);

/* -ENOEXEC if the VMM does not take the snapshot. */
int restore_from(Job *job, const json_t *snapshot);
int boot_from_disk(Job *job);

/* The end of both, for a VM that runs. old_token is NULL after a boot. */
int activate_new_vm(Job *job, const char *old_token);

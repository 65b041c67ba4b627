/* volumes.h: file systems that outlive sandboxes. One sandbox at a time owns a volume; any number may have a
 * read-only copy of it.  */
#pragma once

#include "lib/service/service.h"

#define VOLUME_MIB_DEFAULT 10240

/* Rows are of the view volume_status. The name may be NULL. */
int volume_create(Caller *caller, const char *name, int64_t size_mib, json_t **row);
int volume_load(Caller *caller, const Uuid *id, json_t **row);

/* In the order of their IDs. The position may be NULL, and a limit of 0 gives all. */
int volumes_list(Caller *caller, const Uuid *after, int64_t limit, json_t **rows);

/* Makes the caller the holder of a volume's token, which may be NULL. */
int volume_authenticate(Caller *caller, const Uuid *id, const char *token);

/* Whether the volume's owner is only the hidden sandbox that serves its files. */
bool volume_has_helper(const json_t *volume);

/* These record an operation. Only growing a volume that has an owner leaves it unfinished. */
int volume_submit_create(Caller *caller, const char *name, int64_t size_mib, Uuid *ret_operation);
int volume_grow(Caller *caller, const Uuid *id, int64_t size_mib, Uuid *ret_operation);
int volume_delete(Caller *caller, const Uuid *id, Uuid *ret_operation);

/* For the rest of this folder. */
int volume_lock(Caller *caller, const Uuid *id, json_t **row);
int volume_create_on(Caller *caller, const char *node, const char *name, int64_t size_mib, json_t **row);
int volume_refuse_in_use(Caller *caller, const json_t *volume, const char *why);

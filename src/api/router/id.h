/* id.h: IDs as the node's own APIs, its journal and its audit trail spell them: a prefix such as "sbx_", and
 * a UUID. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"
#include "lib/base/uuid.h"

/* JSON's null if the UUID is NULL. */
json_t *id_to_json(const char *prefix, const char *uuid);

/* name is that of the field or the parameter, for the fault. */
int id_parse(const char *prefix, const char *text, const char *name, Uuid *ret, Fault *fault);

#define CHECKPOINT_PREFIX "snap_"

/* A client refers to a checkpoint by its prefixed ID or by its label. This gives the bare UUID, or the label.
 */
const char *checkpoint_reference(const char *text);

/* Refuses a label that would be taken for an ID. The label may be NULL. */
int checkpoint_label_check(const char *label, Fault *fault);

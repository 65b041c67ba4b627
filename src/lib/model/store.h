/* store.h: the untyped forms of admission.h, operation.h and idle_policy.h, for callers that hold a bare row.
 */
#pragma once

#include "lib/model/admission.h"
#include "lib/model/idle_policy.h"
#include "lib/model/operation.h"

int64_t cpu_quota_of(const json_t *sandbox);
bool sandbox_is_hidden(const json_t *sandbox);
Consumer holder_of(const json_t *sandbox);
int admit_to_memory(Db *db, const json_t *sandbox, Fault *fault);
IdleEvent policy_next_event(const json_t *row, usec_t time);
int operation_enqueue_in(Db *db, const Uuid *group, const Uuid *id, const json_t *sandbox, const char *verb,
                         const char *reason, const json_t *input);
#define operation_enqueue(db, ...) operation_enqueue_in((db), NULL, __VA_ARGS__)

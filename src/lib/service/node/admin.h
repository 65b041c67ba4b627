/* admin.h: calls to space-admin, which runs as root and does all that touches a node's own disks, files and
 * settings.
 */
#pragma once

#include "lib/ipc/ipc.h"
#include "lib/service/service.h"

#define ADMIN_JOB_SILENCE_MAX (30 * MINUTE)

typedef struct AdminCall {
        const char *node;   /* NULL for this node. A call to another passes no descriptors. */
        const char *method; /* Without the name of the interface. */
        bool is_unchecked;  /* The caller has only shown something that space-admin is still to check. */
} AdminCall;

/* Consumes the parameters. The call is never sent twice. */
int admin_call(Caller *caller, AdminCall call, json_t *parameters, IpcReply *reply);

/* The descriptors in the reply of a job that takes or gives a file. */
enum {
        ADMIN_JOB_DATA,
        ADMIN_JOB_VERDICT,
};

/* Waits for the end of such a job. Gives the job, or makes its failure the caller's fault. */
int admin_job_await(Caller *caller, const IpcReply *reply, json_t **ret);

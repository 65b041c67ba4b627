/* admin.h: space-admin, which changes the node itself. systemd starts one for each call, as root, and it ends
 * with that call or with the job that the call began.
 *
 * Trusts: space-api to have checked the admin key, and space-claim for nothing but delivery. */
#pragma once

#include "lib/ipc/ipc.h"
#include "lib/node/node.h"

typedef struct Admin Admin;

struct Admin {
        int lock;

        /* What follows the answer, since it takes long or may cut the caller off. */
        int (*then)(Admin *admin, Fault *fault);
        json_t *request, *before;

        /* For a job that streams: the bytes, and where the caller waits to hear what came of them. */
        int data, outcome;
};

extern const IpcMethod admin_methods[];

/* Takes the lock, which is held until the process ends. */
int admin_lock(Admin *admin, Fault *fault);

/* Long enough for the answer to reach the client. */
void admin_wait_for_reply_delivery(void);

#define METHOD(name) int name(void *userdata, const json_t *parameters, IpcReply *reply, Fault *fault)

/* settings.c */
METHOD(method_get_settings);
METHOD(method_change_settings);
METHOD(method_confirm_settings);
METHOD(method_claim);
int settings_revert(Fault *fault);

/* After a change of mainboard no card is the configured one, and nothing could reach the node to say so. */
int settings_fall_back(Fault *fault);

/* diagnostics.c */
METHOD(method_get_diagnostics);

/* jobs.c */

/* Takes the lock, and keeps the parameters as the request. what is NULL for a job that a container can do
 * too. */
int admin_job_prepare(Admin *admin, const json_t *parameters, const char *what, Fault *fault);

/* Replies with a new job, which the function then does. */
int admin_job_answer(Admin *admin, const char *kind, int (*then)(Admin *admin, Fault *fault),
                     IpcReply *reply);

METHOD(method_get_job);
METHOD(method_change_pool);
METHOD(method_upgrade);
METHOD(method_roll_back);
METHOD(method_reboot);
METHOD(method_power_off);
METHOD(method_factory_reset);
METHOD(method_test);
METHOD(method_back_up);
METHOD(method_restore);
